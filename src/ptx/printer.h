#pragma once

#include <string>

#include "ptx/ir.h"

namespace longhaul::ptx {

std::string print(const Module& module);

// One instruction of `function`, with no indentation or line break.
std::string print(const Function& function, const Instruction& instruction);

}  // namespace longhaul::ptx
