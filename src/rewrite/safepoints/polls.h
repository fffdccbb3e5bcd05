// Makes every thread look at the clock often enough, and seldom enough.
//
// A poll reads %globaltimer, so it is exact whatever the data or the GPU, and the same for converged lanes.
// It takes four instructions. A long loop body polls on its back edge. A short one is protected from that
// cost:
//
//   counted: strip-mined, so that ptxas still sees the loop that it was given
//
//     do { body; i += step } while (i < n)     ->    for (;;) {
//                                                      end = min(n, i + trips * step);
//                                                      do { body; i += step } while (i < end);
//                                                      if (!(i < n)) break;
//                                                      poll;
//                                                    }
//
//   any other: unrolled with its exits kept, and polled after the last copy
//
// A loop that can make only few trips (trip_bounds.h) is left alone.
#pragma once

#include "rewrite/bounds/costs.h"
#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// How much a loop may cost in all and still go without a poll.
constexpr std::uint64_t loop_budget(bool stress) { return stress ? 0 : kPollBudget; }

OrRefusal<void> poll_loops(SlicedKernel& kernel, const Costs& costs);

}  // namespace longhaul::rewrite
