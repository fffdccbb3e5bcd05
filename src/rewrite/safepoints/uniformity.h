// Finds the kernels in which the lanes of a warp reach every safepoint together.
//
// ptxas does better with code that it can see is uniform: counters go into uniform registers, and branches
// need no reconvergence. Resuming each lane on its own hides that. So where it is provable, a warp instead
// votes at each poll, suspends as one, and takes the way back and its uniform registers from one lane's saved
// state. Its collectives then need no guards (guards.h).
//
// What counts as the same in a warp here is the same in the whole block, so its warps too reach the same
// polls.
#pragma once

#include "rewrite/frame/endings.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// After the polls are placed, and before the guards. Fills in what SlicedKernel knows about uniformity.
void suspend_whole_warps_if_uniform(SlicedKernel& kernel, const Endings& endings);

}  // namespace longhaul::rewrite
