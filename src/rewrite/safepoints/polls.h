// This pass makes every thread in a loop check the clock often enough, and seldom enough.
//
// A *poll* reads %globaltimer, so it is exact whatever the data or the GPU, and converged lanes get the same
// answer. It takes four instructions. A loop with a long body polls on its back edge. A loop with a short
// body is protected from that cost in one of two ways.
//
// A counted loop is strip-mined, so that ptxas still sees the loop that it was given:
//
//   do { body; i += step } while (i < n)     ->    for (;;) {
//                                                    end = min(n, i + trips * step);
//                                                    do { body; i += step } while (i < end);
//                                                    if (!(i < n)) break;
//                                                    poll;
//                                                  }
//
// Any other loop is unrolled with its exits kept, and polls after the last copy:
//
//   do { body } while (c)                    ->    do { body; if (!c) break; body; if (!c) break; poll; }
//
// A loop that can make only a few trips (trip_bounds.h) is left alone.
#pragma once

#include "rewrite/bounds/costs.h"
#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Returns how much a loop may cost in all and still go without a poll.
constexpr std::uint64_t loop_budget(bool stress) { return stress ? 0 : kPollBudget; }

// With `stress`, strips and unrolled loops are only a few trips long.
OrRefusal<void> poll_loops(SlicedKernel& kernel, const Costs& costs, bool stress);

}  // namespace longhaul::rewrite
