// What every function of the C API does with errors and with the caller's structs.
#pragma once

#include <cstddef>
#include <exception>
#include <string>

#include "base/result.h"
#include "longhaul/longhaul.h"

namespace longhaul::api {

struct Failure {
  longhaul_status status = LONGHAUL_ERROR_INTERNAL;
  std::string message;
  int cuda_error = 0;
};

template <class Value = void>
using Outcome = tl::expected<Value, Failure>;

template <class... Args>
tl::unexpected<Failure> invalid(fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Failure{LONGHAUL_ERROR_INVALID, fmt::format(format, std::forward<Args>(args)...)});
}

// Stores the error for longhaul_last_error on this thread, and returns `status`.
longhaul_status report(longhaul_status status, std::string_view message, int cuda_error = 0) noexcept;

// Runs the body of a C API function, which returns an Outcome<>. A failure or an exception becomes a status.
template <class Body>
longhaul_status entry_point(const Body& body) noexcept {
  try {
    const Outcome<> outcome = body();
    if (outcome) return LONGHAUL_OK;
    return report(outcome.error().status, outcome.error().message, outcome.error().cuda_error);
  } catch (const std::exception& error) {
    return report(LONGHAUL_ERROR_INTERNAL, error.what());
  }
}

// Checks the `size` member of a caller's struct. `least` is the struct's size in the first version of the
// API.
template <class Struct>
Outcome<> check_size(const Struct* given, const char* type, std::size_t least = sizeof(Struct)) {
  if (!given) return invalid("the pointer to the {} is null", type);
  if (given->size >= least) return {};
  return invalid("the {}'s size is {}; set it to its sizeof, {}", type, given->size, sizeof(Struct));
}

// Copies `value` to the caller's struct. That keeps its `size`, and any members that a later version has
// added.
template <class Struct>
Outcome<> fill(Struct* out, Struct value, const char* type) {
  return check_size(out, type).map([&] {
    value.size = out->size;
    *out = value;
  });
}

}  // namespace longhaul::api
