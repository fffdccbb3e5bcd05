// This analysis finds the places where the lanes of a warp may wait for each other. meetings.h explains the
// terms.
#pragma once

#include <vector>

#include "rewrite/warps/warp_flow.h"

namespace longhaul::rewrite {

struct Meeting {
  BlockId point = 0;
  BlockId waypoint = 0;
  bool needs_hold = false;
  bool needs_anchor = false;
  bool needs_mask = false;  // Its anchor waits for the lanes that passed the waypoint.
};

// Returns the meeting points of lanes that may have come apart, in reverse postorder.
std::vector<Meeting> find_meetings(const SlicedKernel& kernel, const WarpFlow& flow);

// Returns true if each thread can go on to the next block of a batch without regard to the others. That rules
// out shared memory, barriers and collectives. It also rules out an early return that leads around a meeting
// point: the returning lanes would have to wait at the end of the block, and ptxas might then make all lanes
// meet only there.
bool can_batch(const SlicedKernel& kernel);

// Returns true if every loop around `inner` is also around `block`.
bool is_in_loops_of(const LoopForest& forest, BlockId inner, BlockId block);

// Returns the waypoint's first post-dominator that is in no loop which `point` is not in, or kNone.
BlockId joined_after(const Endings& endings, const std::vector<BlockId>& post_dominator, BlockId waypoint,
                     BlockId point);

// Returns true if every lane that passes the waypoint goes on to the meeting point, or leaves for good.
bool gathers_all_lanes(const Endings& endings, const Meeting& meeting);

// Returns the blocks from the meeting point up to the place where all the lanes of its waypoint meet.
std::vector<BlockId> blocks_before_all_meet(const Endings& endings, const Meeting& meeting);

// Returns true if there is a poll between the waypoint and the place where all its lanes meet. The way back
// to that poll can change where ptxas joins lanes, even before it.
bool spans_poll(const Endings& endings, const Meeting& meeting);

// Returns for each block the rank of the latest marked block that leads to it, or 0. So a marked block lies
// between a waypoint and its meeting point if the point's number is above the waypoint's rank.
std::vector<std::uint32_t> find_latest(const Endings& endings, std::vector<bool> marked);

}  // namespace longhaul::rewrite
