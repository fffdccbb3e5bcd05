// Recomputes, rather than saves, what depends only on constants, parameters and the thread's place in the
// grid.
//
// Such a value has the same definition on every path, resumed or not, once that definition moves to the top
// of the kernel. ptxas can then still fold it into operands and addresses; restored from memory, it would
// take a register.
#pragma once

#include "rewrite/analysis/liveness.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Moves those that are live at some safepoint, and returns their registers.
RegisterSet hoist_invariants(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
