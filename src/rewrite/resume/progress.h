// Makes a thread that suspends work out how far it has come.
//
// All of it runs after the registers are saved, so the program's loops get no instruction. A loop's share of
// trips, with that of the loop inside it, is weighed against the loops before and after it:
//
//   inner:     f = (j - j0) / step / trips;                  goto outer;
//   outer:     f = ((i - i0) / step + f) / trips;            goto sequence;
//   sequence:  f = (work of earlier loops + f * work) / all work;
//
// A counter's first value is recomputed (recompute.h). If that cannot be done it takes a register, but only
// for an outermost loop. Other loops count in a sequence only if their trips can be recomputed.
#pragma once

#include <unordered_map>

#include "rewrite/analysis/liveness.h"
#include "rewrite/bounds/costs.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Code that nothing leads to yet.
struct ProgressProbes {
  std::unordered_map<BlockId, BlockId> by_header;
  std::vector<BlockId> blocks;
  BlockId last = 0;     // Open.
  RegisterSet results;  // What one gauge passes on to the next.
  Value overshoot;      // 1.0 if the next gauge's counter is already that of the next trip, else 0.0.
};

// Before the loops are changed. `costs` stays valid.
ProgressProbes make_gauges(SlicedKernel& kernel, const Costs& costs);

// Once all safepoints are there, and after virtualise_launch(). Leads each to `suspended`, with
// SlicedKernel::report filled in but for its digest.
void connect_gauges(SlicedKernel& kernel, const ProgressProbes& gauges, BlockId suspended);

}  // namespace longhaul::rewrite
