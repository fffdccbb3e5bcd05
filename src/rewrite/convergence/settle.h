// These two passes bring the control flow into a shape in which every meeting point (meetings.h) can be kept.
//
// add_preheaders gives each loop one block that leads into it from outside, which can be the waypoint of its
// exits:
//
//   if (a) goto loop;                if (a) goto preheader;
//   ...; goto loop;          ->      ...; goto preheader;
//                                    preheader: goto loop;
//
// settle_meeting_points repeats three edits until none applies. It joins the exits of loops (loop_exits.h
// has an example), gives the yielding sides of a branch meeting points of their own, and gathers the lanes
// that jump past a meeting point (both in masked_waits.h).
// Each edit can change which blocks are divergent, so the kernel is analysed again after each.
#pragma once

#include <vector>

#include "rewrite/ir/contract.h"
#include "rewrite/warps/warp_flow.h"

namespace longhaul::rewrite {

void add_preheaders(SlicedKernel& kernel);

struct SettledFlow {
  WarpFlow flow;                 // This describes the kernel after the last edit.
  std::vector<BlockId> funnels;  // Each of these blocks ends a funnel (funnel.h), and needs an anchor.
};

// Also moves the side exits to the front of the block order, as block_order.h explains.
OrRefusal<SettledFlow> settle_meeting_points(SlicedKernel& kernel, const OriginalTraits& original,
                                             bool batched);

}  // namespace longhaul::rewrite
