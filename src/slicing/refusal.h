#pragma once

#include <cstdint>
#include <string>
#include <tl/expected.hpp>

namespace longhaul::slicing {

// Why a kernel cannot be sliced. It then runs as it was.
struct Refusal {
  std::string code;        // Stable, for programs: "unknown-instruction".
  std::string reason;      // For people: "it uses the instruction `foo.b32`, which longhaul does not know".
  std::string cure;        // What the user can do about it.
  std::uint32_t line = 0;  // In the PTX; 0 when no line is to blame.
};

template <class T>
using OrRefusal = tl::expected<T, Refusal>;

}  // namespace longhaul::slicing
