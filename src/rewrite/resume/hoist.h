// This pass lets a thread recompute, rather than save, the values that depend only on constants, parameters
// and its place in the grid.
//
// Their definitions move to the top of the kernel, which every thread runs, resumed or not. ptxas can then
// still fold such a value into operands and addresses. Restored from memory, it would take a register.
//
//   top:                                  top:   n = ld.param [count];
//   body:  n = ld.param [count];    ->    body:
//          loop { use n; poll; }                 loop { use n; poll; }
#pragma once

#include "rewrite/analysis/liveness.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Moves only the values that some safepoint needs, and returns their registers.
RegisterSet hoist_invariants(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
