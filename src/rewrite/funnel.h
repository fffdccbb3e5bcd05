// Leads several paths through one block, behind which they part again. That block is a meeting point of all
// the lanes on those paths.
//
//   @p bra a;                 @p bra to_a;         to_a:   way = 0; bra common;
//   bra b;           ->       bra to_b;            to_b:   way = 1; bra common;
//                                                  common: if (way == 0) goto a; else goto b;
#pragma once

#include <map>
#include <vector>

#include "rewrite/endings.h"
#include "rewrite/sliced_kernel.h"

namespace longhaul::rewrite {

// Each key is a target, and its value lists the blocks that lead to it.
using EdgesByTarget = std::map<BlockId, std::vector<BlockId>>;

void funnel(SlicedKernel& kernel, const EdgesByTarget& edges);

// A branch's body is what its lanes run before they reach `point` or code that may follow `point`. Returns
// the edges out of the body, but for those on which a lane leaves its warp. `body` receives its blocks.
EdgesByTarget edges_out_of_branch(const Endings& endings, BlockId gate, BlockId point,
                                  std::vector<BlockId>& body);

}  // namespace longhaul::rewrite
