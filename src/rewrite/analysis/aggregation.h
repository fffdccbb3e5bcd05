// This analysis recognises a *warp-aggregated atomic*, in which one lane adds for all that run with it:
//
//   mask = activemask;
//   if (lane is the first of mask) base = atomicAdd(counter, popc(mask));
//
// Each way to group the lanes gives an order in which single atomics could have run, so the code does not
// depend on which lanes run together.
#pragma once

#include <unordered_set>

#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {

// Returns the results of `activemask` whose bits are counted into an atomic addition.
std::unordered_set<RegisterId> find_aggregating_masks(const Function& function);

}  // namespace longhaul::rewrite
