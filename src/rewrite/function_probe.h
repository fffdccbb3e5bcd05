// Learns what a module's function pointers hold.
//
// In a whole-program module a function pointer is no address. It is a small offset into a table that ptxas
// numbers in its own order, so a companion module with fewer functions would number them
// differently. A module with only one kernel has no table, and its pointers are offsets into that kernel's
// code, which no probe can tell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"

namespace longhaul::rewrite {

constexpr std::string_view kProbeTable = "__longhaul_probe";

struct FunctionProbe {
  // The original text with one more variable at its end, kProbeTable, which holds each function's pointer as
  // 64 bits.
  std::string ptx;
  std::vector<std::string> functions;
};

// `module` is `text`, parsed.
FunctionProbe make_function_probe(std::string_view text, const ptx::Module& module);

}  // namespace longhaul::rewrite
