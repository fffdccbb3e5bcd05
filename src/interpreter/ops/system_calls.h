#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "interpreter/context.h"

namespace longhaul::interpreter {

// Runs a function that the module only declares and the driver provides: vprintf, malloc, free or
// __assertfail. Any other is a fault.
std::uint64_t system_call(Context& context, unsigned lane, std::string_view name,
                          std::span<const std::uint64_t> arguments);

}  // namespace longhaul::interpreter
