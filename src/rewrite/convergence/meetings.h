// The pass add_holds keeps the lanes of a warp together across a suspension.
//
// Lanes that part at a branch wait for each other at a *meeting point*, which is where two paths join or
// where a loop exits. A suspended lane exits, and that releases the lanes that wait for it. So a meeting
// point that lanes can reach from a poll gets a *hold*, which is a poll of its own. The released lanes
// suspend there.
//
// The way back (resume.h) leads all the lanes to the meeting point's *waypoint*, which is the last block that
// they passed together. From there the held lanes go straight to the meeting point, and wait again.
//
//   if (i < n) {                   waypoint:  if (resuming) goto loop, or goto met;
//     do { ... } while (c);   ->          if (i < n) {
//   }                              loop:    do { ...; poll; } while (c);
//   m = activemask;                       }
//                                  met:   if (slice is over && !excused) suspend, to resume at met;
//                                         m = activemask;
//
// The lanes of a warp that resume at its earliest safepoint have nobody to wait for. They are *excused* from
// their hold, so that even a slice of no length makes progress.
//
// ptxas alone decides where lanes really meet, so every place that it might choose gets a hold, unless
// needless_holds.h shows it to be of no use. anchors.h says how the rewrite steers that choice.
//
// A lane that spins on another makes progress as it does natively, since its loop yields. The released lanes
// get past their hold only in a slice that is not over yet, so SlicePlan lengthens a slice now and then
// (Manifest::holds_may_block).
#pragma once

#include <unordered_map>
#include <vector>

#include "rewrite/convergence/meeting_points.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Finds the meeting points, and decides which of them need a hold, an anchor or a mask. It changes nothing.
OrRefusal<std::vector<Meeting>> plan_meetings(const SlicedKernel& kernel, const WarpFlow& flow,
                                              const std::vector<BlockId>& funnels);

// This maps each waypoint, which holds nothing but its branch, to the last of its meeting points.
using Waypoints = std::unordered_map<BlockId, BlockId>;

struct Holds {
  Waypoints waypoints;
  std::vector<bool> divergent_blocks;  // This extends the flow's list to the blocks that the pass added.
  bool may_block = false;  // A loop, a barrier or a collective might wait for a lane that is held.
};

// Adds nothing if warps suspend whole.
Holds add_holds(SlicedKernel& kernel, const WarpFlow& flow, const std::vector<Meeting>& meetings);

}  // namespace longhaul::rewrite
