// This pass adds polls to *stretches*, which are paths that take long although they have no unbounded loop.
// It adds up the cost along each path, and cuts the block where the sum passes kLongestUnpolled. It never
// cuts between a product and a sum that ptxas may fuse, nor inside a call sequence.
//
//   long code; more long code;    ->    long code; poll; more long code;
#pragma once

#include "rewrite/bounds/costs.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

void poll_long_stretches(SlicedKernel& kernel, const Costs& costs, const CalleeCost& callee_cost);

}  // namespace longhaul::rewrite
