// Where lanes can also leave by an `exit`, ptxas makes them meet at only one place, and it prefers a place
// with a collective. So a meeting point (meetings.h) gets an *anchor*, which is a collective that waits for
// nobody. Where ptxas cannot be trusted even then, the anchor also waits for the lanes that passed the
// waypoint (masked_waits.h).
//
//   waypoint:  if (a) { ... }          waypoint:  mask = activemask;                  take_masks
//   met:   ...               ->           if (a) { ... }
//                                  met:   __syncwarp(__activemask());         add_anchors
//                                         wait for the lanes of mask;         add_anchors
//                                         ...
//
// The work is two passes. take_masks must come before add_holds, which splits the waypoints. add_anchors must
// come after guard_synchronisation, which would take an anchor for one of the program's own collectives.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "rewrite/convergence/meeting_points.h"
#include "rewrite/convergence/wait_failure.h"

namespace longhaul::rewrite {

// This maps each block that gets an anchor to the mask of the lanes to wait for, if it has one.
using Anchors = std::map<BlockId, std::optional<Value>>;

Anchors take_masks(SlicedKernel& kernel, const std::vector<Meeting>& meetings,
                   const std::vector<BlockId>& funnels);

void add_anchors(SlicedKernel& kernel, const Anchors& anchors, WaitFailure failure);

}  // namespace longhaul::rewrite
