#include "interpreter/fault.h"

#include <fmt/core.h>

namespace longhaul::interpreter {

std::string_view name_of(FaultKind kind) {
  constexpr std::array<std::string_view, 12> kNames = {
      "invalid launch",   "out of bounds",  "misaligned address", "trap",
      "assertion failed", "stack overflow", "bad jump",           "bad synchronisation",
      "deadlock",         "unsupported",    "timed out",          "stopped"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string Fault::message() const {
  if (kind == FaultKind::InvalidLaunch)
    return fmt::format("{} of kernel {}: {}", name_of(kind), kernel, detail);
  const std::string place = line == 0 ? "in generated code" : fmt::format("PTX line {}", line);
  return fmt::format("{} in kernel {}, block ({},{},{}), thread ({},{},{}), {}: {}", name_of(kind), kernel,
                     block[0], block[1], block[2], thread[0], thread[1], thread[2], place, detail);
}

}  // namespace longhaul::interpreter
