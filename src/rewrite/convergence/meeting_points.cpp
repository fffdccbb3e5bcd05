#include "rewrite/convergence/meeting_points.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// A loop's header is not a meeting point, because its preheader and its poll gather the paths into it.
bool is_meeting_point(const Endings& endings, BlockId block) {
  if (block == 0 || endings.leaves(block) || endings.forest.is_header(block)) return false;
  const std::vector<BlockId>& sources = endings.graph.predecessors(block);
  return sources.size() > 1 || !is_in_loops_of(endings.forest, sources[0], block);
}

BlockId waypoint_of(const Endings& endings, BlockId point) {
  BlockId waypoint = endings.dominators.immediate(point);
  while (!is_in_loops_of(endings.forest, waypoint, point)) waypoint = endings.dominators.immediate(waypoint);
  return waypoint;
}

// Marks the blocks in which a lane may suspend while others of its warp wait further on. Before Volta that
// includes a barrier, since it does not wait for those.
std::vector<bool> find_stops(const SlicedKernel& kernel, const WarpFlow& flow) {
  const Endings& endings = flow.endings;
  std::vector<bool> stops = endings.is_poll;
  if (!flow.original.needs.is_lockstep() || kernel.sites.empty()) return stops;
  for (const BlockId block : endings.graph.order()) {
    stops[block] =
        stops[block] || std::ranges::any_of(kernel.function.blocks[block].code, [](const auto& each) {
          return ptx::semantics_of(each).synchronises == ptx::Synchronises::Block;
        });
  }
  return stops;
}

// Marks the blocks from which a path will lead to an `exit` of its own. Any barrier or collective may get a
// guard.
std::vector<bool> find_ways_out(const SlicedKernel& kernel, const Endings& endings) {
  std::vector<bool> ways_out(endings.graph.size());
  for (const BlockId block : endings.graph.order()) {
    ways_out[block] =
        std::ranges::any_of(endings.graph.successors(block),
                            [&](BlockId next) { return endings.leaves(next); }) ||
        (!kernel.sites.empty() && std::ranges::any_of(kernel.function.blocks[block].code, waits_for_others));
  }
  return ways_out;
}

bool has_independent_threads(const SlicedKernel& kernel) {
  bool independent = std::ranges::none_of(
      kernel.module.variables, [](const ptx::Variable& each) { return each.space == Space::Shared; });
  for_each_instruction(kernel.function, [&](const Instruction& instruction) {
    independent = independent && ptx::semantics_of(instruction).synchronises == ptx::Synchronises::Nothing;
  });
  return independent;
}

bool returns_around_meeting(const SlicedKernel& kernel, const Endings& endings) {
  const std::vector<BlockId> post_dominator =
      find_post_dominators(endings.graph.all_successors(), kernel.finish);
  return std::ranges::any_of(endings.graph.order(), [&](BlockId block) {
    if (!is_meeting_point(endings, block)) return false;
    const BlockId joined = joined_after(endings, post_dominator, waypoint_of(endings, block), block);
    return joined == kNone || endings.is_quiet[joined];
  });
}

}  // namespace

std::vector<Meeting> find_meetings(const SlicedKernel& kernel, const WarpFlow& flow) {
  const Endings& endings = flow.endings;
  const std::vector<std::uint32_t> latest_stop = find_latest(endings, find_stops(kernel, flow));
  const std::vector<std::uint32_t> latest_way_out = find_latest(endings, find_ways_out(kernel, endings));
  const auto may_come_apart = [&](BlockId source) { return flow.divergence.may_part_lanes(source); };
  std::vector<Meeting> meetings;
  for (const BlockId block : endings.graph.order()) {
    if (!is_meeting_point(endings, block) ||
        std::ranges::none_of(endings.graph.predecessors(block), may_come_apart))
      continue;
    const BlockId waypoint = waypoint_of(endings, block);
    const std::uint32_t start = endings.graph.rank(waypoint);
    meetings.push_back({block, waypoint, latest_stop[block] > start, latest_way_out[block] > start});
  }
  return meetings;
}

bool can_batch(const SlicedKernel& kernel) {
  return has_independent_threads(kernel) && !returns_around_meeting(kernel, Endings(kernel, false));
}

bool is_in_loops_of(const LoopForest& forest, BlockId inner, BlockId block) {
  return forest.innermost(inner) == kNone || forest.contains(forest.innermost(inner), block);
}

BlockId joined_after(const Endings& endings, const std::vector<BlockId>& post_dominator, BlockId waypoint,
                     BlockId point) {
  BlockId joined = post_dominator[waypoint];
  while (joined != kNone && !is_in_loops_of(endings.forest, joined, point)) joined = post_dominator[joined];
  return joined;
}

bool gathers_all_lanes(const Endings& endings, const Meeting& meeting) {
  if (joined_after(endings, endings.post_dominator, meeting.waypoint, meeting.point) != meeting.point)
    return false;
  std::unordered_set<BlockId> seen = {meeting.point};
  for (std::vector<BlockId> pending = {meeting.waypoint}; !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    for (const BlockId next : endings.graph.successors(block)) {
      if (endings.leaves(next) || !seen.insert(next).second) continue;
      if (next == meeting.waypoint || !endings.dominators.dominates(meeting.waypoint, next)) return false;
      pending.push_back(next);
    }
  }
  return true;
}

std::vector<BlockId> blocks_before_all_meet(const Endings& endings, const Meeting& meeting) {
  return endings.blocks_until({meeting.point},
                              joined_after(endings, endings.post_dominator, meeting.waypoint, meeting.point));
}

bool spans_poll(const Endings& endings, const Meeting& meeting) {
  const BlockId end = joined_after(endings, endings.post_dominator, meeting.waypoint, meeting.point);
  return std::ranges::any_of(endings.blocks_until(endings.graph.successors(meeting.waypoint), end),
                             [&](BlockId block) { return endings.is_poll[block]; });
}

// A block in a loop leads to all of that loop, so it also marks the header.
std::vector<std::uint32_t> find_latest(const Endings& endings, std::vector<bool> marked) {
  const FlowGraph& graph = endings.graph;
  const LoopForest& forest = endings.forest;
  for (const Loop& loop : forest.loops() | std::views::reverse) {
    if (std::ranges::none_of(loop.blocks, [&](BlockId block) { return marked[block]; })) continue;
    for (const BlockId header : loop.headers) marked[header] = true;
  }
  std::vector<std::uint32_t> latest(graph.size());
  for (const BlockId block : graph.order()) {
    for (const BlockId source : graph.predecessors(block)) {
      if (graph.rank(source) < graph.rank(block))
        latest[block] = std::max(latest[block], marked[source] ? graph.rank(source) : latest[source]);
    }
  }
  return latest;
}

}  // namespace longhaul::rewrite
