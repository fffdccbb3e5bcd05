// Makes a companion module use the original module's variables and function pointers, so that the program
// sees one copy of each.
//
// - A global variable's address, and a function pointer's value, come from a table that the runtime fills.
// - A constant variable is mirrored, to keep the constant cache. If generic pointers to constants are made,
// they are
//   read from the original through global memory instead, since such a pointer may outlive the job.
// - The compiler's own literals are immutable and nameless to the program, so the companion keeps its copy.
#pragma once

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

void bind_to_original(ptx::Module& companion, const ptx::Module& original, Manifest& manifest,
                      bool literals_too = false);

// A string or table that the compiler made, and that nothing writes.
bool is_literal(const ptx::Variable& variable);

}  // namespace longhaul::rewrite
