// "Cannot slice this" is a value, and not an error.
#pragma once

#include <cstdint>
#include <string>
#include <tl/expected.hpp>

namespace longhaul::slicing {

// A Refusal says why a kernel cannot be sliced. The kernel then runs unsliced.
struct Refusal {
  std::string code;        // This is one of refusal_codes.h.
  std::string reason;      // This is for people: "it uses `foo.b32`, which longhaul does not know".
  std::string cure;        // This says what the user can do about it.
  std::uint32_t line = 0;  // This is the line of PTX to blame, or 0 if there is none.
};

template <class T>
using OrRefusal = tl::expected<T, Refusal>;

}  // namespace longhaul::slicing
