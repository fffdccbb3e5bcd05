#pragma once

#include <optional>
#include <string_view>

#include "interpreter/program.h"

namespace longhaul::interpreter {

// With its row left for the caller to choose.
std::optional<SpecialRow> find_special_register(std::string_view name);

// A handler that writes the time to `d`, or null if `name` is no clock.
Handler find_clock_register(std::string_view name);

}  // namespace longhaul::interpreter
