#pragma once

#include <string_view>

#include "base/result.h"
#include "ptx/ir.h"

namespace longhaul::ptx {

// Accepts any opcode: what an instruction means is for its reader to decide. An error starts "line N: ".
Result<Module> parse(std::string_view text);

// Reads only as far as `.version` and `.target`.
Result<Module> parse_header(std::string_view text);

}  // namespace longhaul::ptx
