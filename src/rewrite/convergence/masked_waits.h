// A *masked wait* makes lanes wait at a meeting point by an instruction, where ptxas cannot be trusted to
// make them.
//
// One such place follows a loop that yields needlessly (yields.h). In front of warp-synchronous code, so is
// every meeting point whose paths the rewrite has changed, since ptxas follows no documented rule there.
//
//   if (i < n) {                          mask = activemask;
//     do { atomicAdd(...); } while (c);   if (i < n) {
//   }                               ->      do { atomicAdd(...); poll; } while (c);
//   ...                                   }
//                                         wait(mask);   // See wait_function.h.
//
// This would hang if the lanes on their way needed the waiting ones to go on first. So a meeting point gets
// no mask if a spin, a barrier or a collective with a mask of the program's own choosing leads to it.
// Natively those release the waiting lanes too. Nor does it get one if some lanes jump past it. If
// warp-synchronous code follows there, those lanes are first led through a common block with the others.
// If a lane may wait on its way there, the kernel is refused. Before Volta no instruction can make lanes
// wait, and nothing yields, so nothing is done.
#pragma once

#include <vector>

#include "rewrite/convergence/meeting_points.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Where a meeting point can have no mask, this gives each side of its branch that yields a meeting point of
// its own, just before. Returns false if there is none. Call it again, with a new WarpFlow, until then.
bool separate_yielding_sides(SlicedKernel& kernel, const WarpFlow& flow);

// Finds meeting points that need a mask although some lanes jump past them, and leads the lanes of each
// through one block that can have the mask. Returns those blocks. Call it again, with a new WarpFlow, until
// it returns none. `funnels` holds the common blocks that have been made so far.
std::vector<BlockId> gather_jumping_lanes(SlicedKernel& kernel, const WarpFlow& flow,
                                          const std::vector<BlockId>& funnels);

// Sets Meeting::needs_mask where it applies. This is a step of plan_meetings().
OrRefusal<void> choose_masks(const SlicedKernel& kernel, const WarpFlow& flow,
                             const std::vector<BlockId>& funnels, std::vector<Meeting>& meetings);

// Reads the active lanes at the end of the waypoint.
Value take_mask(SlicedKernel& kernel, BlockId waypoint);

}  // namespace longhaul::rewrite
