// This pass makes the companion use the original module's variables and function pointers, so that the
// program sees one copy of each.
//
// - The address of a global variable, and the value of a function pointer, come from a table that the runtime
//   fills.
// - A constant variable is *mirrored*: the companion has a copy, so that it is still read through the
//   constant cache. If the kernel makes generic pointers to constants, it reads the original's through global
//   memory instead, since such a pointer may outlive the job.
// - The compiler's own literals never change and the program cannot name them, so the companion keeps its
//   copy.
//
//   .global .u32 count;              ->    .const .b8 __longhaul_bindings[8];
//   ld.global.u32 %r, [count];             ld.const.u64 %a, [__longhaul_bindings];  ld.global.u32 %r, [%a];
#pragma once

#include <vector>

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// The runtime must fill the table with these bindings, and copy these constants.
struct SharedWithOriginal {
  std::vector<Binding> bindings;
  std::vector<MirroredConstant> constants;
};

// With `literals_too`, literals are treated like all other variables.
SharedWithOriginal bind_to_original(ptx::Module& companion, const ptx::Module& original, bool literals_too);

// Returns true for a string or table that the compiler made, and that nothing writes.
bool is_literal(const ptx::Variable& variable);

}  // namespace longhaul::rewrite
