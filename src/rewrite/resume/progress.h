// A *progress probe* is code with which a suspending thread works out how far it has come through a loop.
//
// The probes run after the registers are saved, so the program's loops get no extra instruction. A loop's
// share of its trips, with that of the loop inside it, is weighed against the loops before and after it:
//
//   suspend:  exit;    ->    suspend:   f = 0;                                   goto inner;
//                            inner:     f = (j - j0) / step / trips;             goto outer;
//                            outer:     f = ((i - i0) / step + f) / trips;       goto sequence;
//                            sequence:  f = (work before + f * work) / all work; goto suspended;
//
// A counter's first value is recomputed (recompute.h). If that cannot be done, it is kept in a register, but
// only for an outermost loop. Other loops count in a sequence only if their trips can be recomputed.
//
// The work is two passes. make_progress_probes must see the loops before poll_loops changes them.
// connect_progress_probes needs every safepoint, and must follow virtualise_launch.
#pragma once

#include <unordered_map>
#include <vector>

#include "rewrite/analysis/liveness.h"
#include "rewrite/bounds/costs.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// No path leads to these blocks until connect_progress_probes().
struct ProgressProbes {
  std::unordered_map<BlockId, BlockId> by_header;  // This maps a loop's header to its probe.
  std::vector<BlockId> blocks;
  BlockId last = 0;     // Every chain of probes ends in this block, which is empty until they are connected.
  RegisterSet results;  // One probe passes these registers on to the next.
  Value overshoot;      // This is 1.0 if the next probe's counter is already that of the next trip, else 0.0.
};

// `costs` stays valid for poll_loops(), since the pass adds only copies to the program's own blocks.
ProgressProbes make_progress_probes(SlicedKernel& kernel, const Costs& costs);

// Leads every safepoint through its probes to one new block, and returns that block, which only exits until
// add_epilogue(). A thread arrives there with all of SlicedKernel::report set but the digest.
BlockId connect_progress_probes(SlicedKernel& kernel, const ProgressProbes& probes, bool batched);

}  // namespace longhaul::rewrite
