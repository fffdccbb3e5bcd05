#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "ptx/ir.h"

namespace longhaul::ptx {

// Accepts any opcode: what an instruction means is for its reader to decide. A function or a declaration with
// unknown syntax is kept as Unreadable, unless no function can be read at all. An error starts "line N: ".
Result<Module> parse(std::string_view text);

// Does the same for one of several files, which need not have a readable function of its own.
Result<Module> parse_for_linking(std::string_view text);

// Reads only as far as `.version` and `.target`.
Result<Module> parse_header(std::string_view text);

// Changes the number after `.version`, to 8.5 for 85, and nothing else.
Result<void> set_version(std::string& text, std::uint32_t version);

// Changes the architecture after `.target`, to sm_86 for 86, and nothing else.
Result<void> set_target(std::string& text, std::uint32_t sm);

}  // namespace longhaul::ptx
