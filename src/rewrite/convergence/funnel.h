// A *funnel* leads several paths through one block, behind which they part again. That block is a meeting
// point of all the lanes on those paths.
//
//   @p bra a;                 @p bra to_a;         to_a:   way = 0; bra common;
//   bra b;           ->       bra to_b;            to_b:   way = 1; bra common;
//                                                  common: if (way == 0) goto a; else goto b;
#pragma once

#include <map>
#include <vector>

#include "rewrite/warps/endings.h"

namespace longhaul::rewrite {

// Each key is a target, and its value lists the blocks that lead to it.
using EdgesByTarget = std::map<BlockId, std::vector<BlockId>>;

// Returns the common block.
BlockId funnel(Function& function, const EdgesByTarget& edges);

// Returns true if the block is one of `common_blocks`, or leads nowhere but to one of them.
bool is_in_funnel(const FlowGraph& graph, const std::vector<BlockId>& common_blocks, BlockId block);

// The body of a branch is what its lanes run before they reach the meeting point, or code that may follow it.
struct BranchBody {
  std::vector<BlockId> blocks;
  EdgesByTarget exits;  // This leaves out the edges on which a lane leaves its warp.
};

BranchBody find_branch_body(const Endings& endings, BlockId waypoint, BlockId point);

}  // namespace longhaul::rewrite
