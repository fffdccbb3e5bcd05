// This analysis finds the registers that may differ between the lanes of a warp, the branches that lanes may
// take differently, and the blocks that only some lanes reach.
//
// ptxas does better with code that it can see is uniform: counters go into uniform registers, and branches
// need no reconvergence. Resuming each lane on its own hides that. So if no poll, barrier or collective is in
// a divergent block, warps *suspend whole*: a warp votes at each poll, suspends as one, and takes the way
// back and its uniform registers from one lane's saved state. Its collectives then need no guards (guards.h).
//
//   for (i = 0; i < n; ++i) { poll; }              warps suspend whole
//   for (i = threadIdx.x; i < n; ++i) { poll; }    each lane suspends on its own
//
// A value that counts as uniform here is the same in the whole block, so all its warps reach the same polls.
#pragma once

#include <vector>

#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/warps/endings.h"

namespace longhaul::rewrite {

struct Divergence {
  // Returns true if the lanes of a warp may leave the block apart.
  bool may_part_lanes(BlockId block) const { return divergent_blocks[block] || splits_warp[block]; }

  bool whole_warps = false;
  std::vector<bool> uniform_registers;  // This is empty unless warps suspend whole.
  std::vector<bool> divergent_blocks;   // Only some live lanes of a warp may reach these blocks.
  std::vector<bool> splits_warp;        // These blocks end in a branch that lanes may take differently.
};

Divergence find_divergence(const SlicedKernel& kernel, const Endings& endings);

}  // namespace longhaul::rewrite
