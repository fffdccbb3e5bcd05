// This analysis finds the paths on which a thread only finishes, so that the other lanes of its warp need not
// meet it again.
//
// A *quiet ending* does nothing that another lane could notice. A *side exit* is an early return: code with
// no loop that belongs to one branch, and that does not depend on which lanes run it together. Lanes that
// leave a loop by its main exit wait there for the others, so where all exits could be side exits, the last
// is not.
//
//   while (a) {
//     if (b) return;                     a quiet ending
//     if (c) { out[i] = x; return; }     a side exit
//   }
//   out[i] = y;                          the main exit
#pragma once

#include <vector>

#include "rewrite/analysis/loops.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Endings is a snapshot of the kernel's control flow. In a batched kernel, a thread that finishes goes on to
// the next block, so only a trap is an ending.
struct Endings {
  Endings(const SlicedKernel& kernel, bool batched);

  // Returns true if a lane that enters the block leaves its warp for good.
  bool leaves(BlockId block) const { return is_quiet[block] || is_side_exit[block]; }

  // Returns the blocks on the paths from `starts` up to `end`, without `end`.
  std::vector<BlockId> blocks_until(std::vector<BlockId> starts, BlockId end) const;

  FlowGraph graph;
  LoopForest forest;
  Dominators dominators;
  // Paths that leave do not count for these post-dominators.
  std::vector<BlockId> post_dominator;
  std::vector<bool> is_poll;
  std::vector<bool> is_private;  // All instructions of these blocks are private (lane_effects.h).
  std::vector<bool> is_quiet;
  std::vector<bool> is_side_exit;  // This marks the first block of each side exit.
};

}  // namespace longhaul::rewrite
