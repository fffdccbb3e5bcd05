// This pass keeps threads from passing a barrier or a collective that a suspended thread would have joined.
//
// A suspended thread exits, so the hardware never waits for it. A *guard* counts the threads that came. If
// one is missing and the slice is over, those that came agree to suspend too, just before the instruction.
// Otherwise the missing threads have finished, and the program goes on as it would natively. A guard reads
// the clock rather than a flag in memory, because a volatile load would make its loop yield (yields.h).
//
//   bar.sync 0;              ->    n = bar.red.popc 0, true;
//                                  if (n != live_threads) {
//                                    if (bar.red.popc 0, slice is over) suspend;
//                                    live_threads = n;
//                                  }
//
//   shfl.sync ..., mask;     ->    if (mask & live_lanes & ~vote.sync.ballot(true, mask)) {
//                                    if (vote.sync.any(slice is over, mask)) suspend;
//                                  }
//                                  shfl.sync ..., mask;
//
// Where warps suspend whole (divergence.h), they vote at each poll, and their collectives need no guards. If
// a barrier would still need a guard and no poll is frequent, the whole block votes instead:
//
//   if (slice is over) suspend;    ->    if (bar.red.or 0, slice is over) suspend;
//
// A thread is missing only if it has reached a poll or finished in this slice, so every slice makes progress.
#pragma once

#include <vector>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Guards says which kinds of instruction got a guard. The prologue must set up what those guards read.
struct Guards {
  bool at_barriers = false;
  bool at_collectives = false;
};

// All polls and holds must be in place. `divergent_blocks` marks the blocks that only some lanes of a warp
// may reach.
Guards guard_synchronisation(SlicedKernel& kernel, bool whole_warps,
                             const std::vector<bool>& divergent_blocks);

}  // namespace longhaul::rewrite
