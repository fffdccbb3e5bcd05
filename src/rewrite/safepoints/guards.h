// Keeps threads from passing a barrier or a collective that a suspended thread would have joined.
//
// A suspended thread exits, so the hardware never waits for it. A guard counts who came. If someone is
// missing and the slice is over, the threads that came agree to suspend too, just before the instruction.
// Otherwise the missing ones have finished, and the program goes on as it would natively. A guard reads the
// clock and no flag in memory, because a volatile load would make its loop yield (yields.h).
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
// Where warps are whole (uniformity.h) they vote at each poll, and their collectives need no guards. If a
// barrier would still need one, and polls are rare next to the barriers, the whole block votes instead:
//
//   if (slice is over) suspend;    ->    if (bar.red.or 0, slice is over) suspend;
//
// A thread is missing only if it has reached a poll or finished in this slice, so every slice makes progress.
#pragma once

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// After all polls are placed.
void guard_synchronisation(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
