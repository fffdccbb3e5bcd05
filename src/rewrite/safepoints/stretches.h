#pragma once

#include "rewrite/bounds/costs.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Adds polls to code that is long without any unbounded loop.
void poll_long_stretches(SlicedKernel& kernel, const Costs& costs, const CalleeCost& callee_cost);

}  // namespace longhaul::rewrite
