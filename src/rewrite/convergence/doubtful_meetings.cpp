#include "rewrite/convergence/doubtful_meetings.h"

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <vector>

#include "ptx/instructions.h"
#include "rewrite/analysis/aggregation.h"
#include "rewrite/convergence/meeting_points.h"
#include "rewrite/warps/yields.h"

namespace longhaul::rewrite {
namespace {

// Returns the blocks that lanes reach from the meeting points before a barrier has joined their whole block.
std::vector<BlockId> blocks_before_barrier(const Function& function, const WarpFlow& flow,
                                           std::vector<BlockId> blocks) {
  std::unordered_set<BlockId> seen(blocks.begin(), blocks.end());
  const auto is_barrier = [](const Instruction& each) {
    return each.opcode == "bar" && each.has("sync") && !each.has("warp");
  };
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const BlockId block = blocks[index];
    if (!flow.divergence.divergent_blocks[block] &&
        std::ranges::any_of(function.blocks[block].code, is_barrier))
      continue;
    for (const BlockId next : flow.endings.graph.successors(block)) {
      if (seen.insert(next).second) blocks.push_back(next);
    }
  }
  return blocks;
}

// Returns the line of an instruction that matches. The rewriter's own instructions have no line.
template <class Predicate>
std::optional<std::uint32_t> find_line(const Function& function, const std::vector<BlockId>& blocks,
                                       const Predicate& matches) {
  for (const BlockId block : blocks) {
    for (const Instruction& each : function.blocks[block].code) {
      if (each.line != 0 && matches(each)) return each.line;
    }
  }
  return std::nullopt;
}

}  // namespace

OrRefusal<void> check_doubtful_meetings(const SlicedKernel& kernel, const WarpFlow& flow) {
  const Function& function = kernel.function;
  const Endings& endings = flow.endings;
  const auto is_synchronous = [&](const Instruction& each) { return flow.original.needs.includes(each); };
  if (!find_line(function, endings.graph.order(), is_synchronous)) return {};
  const std::unordered_set<RegisterId> aggregating = find_aggregating_masks(function);
  const auto aggregates = [&](const Instruction& each) {
    return each.opcode == "activemask" && aggregating.contains(each.operands[0].id);
  };
  const auto shows_active_lanes = [&](const Instruction& each) {
    return ptx::semantics_of(each).synchronises == ptx::Synchronises::ActiveLanes && !aggregates(each);
  };
  const auto needs_meeting = [&](const Instruction& each) {
    return is_synchronous(each) && !aggregates(each);
  };
  // Before Volta, the convergence suite vouches for barriers and collectives there, but not for volatile
  // exchanges.
  const auto must_not_be_passed = [&](const Instruction& each) {
    return shows_active_lanes(each) ||
           (flow.original.needs.is_lockstep() && each.opcode == "ld" && is_synchronous(each));
  };
  const Yields yields(kernel, endings);
  const auto latest_yield = find_latest(endings, yields.yields_needlessly);
  const auto latest_spin = find_latest(endings, yields.spins);
  const auto latest_doubt = find_latest(endings, yields.spins_only_through_memory);
  std::vector<BlockId> after_yields;
  std::vector<BlockId> after_doubts;
  for (const Meeting& meeting : find_meetings(kernel, flow)) {
    const auto follows = [&](const std::vector<std::uint32_t>& latest) {
      return !flow.original.needs.is_lockstep() &&
             latest[meeting.point] > endings.graph.rank(meeting.waypoint);
    };
    if (follows(latest_doubt)) after_doubts.push_back(meeting.point);
    if (follows(latest_spin)) continue;
    if (follows(latest_yield) && flow.original.may_call) after_yields.push_back(meeting.point);
    if (gathers_all_lanes(endings, meeting)) continue;
    if (!meeting.needs_anchor && !follows(latest_yield) && !spans_poll(endings, meeting)) continue;
    if (const auto line = find_line(function, blocks_before_all_meet(endings, meeting), must_not_be_passed))
      return refuse_warp_synchronous("at a place that some lanes jump past", *line);
  }
  if (const auto line =
          find_line(function, blocks_before_barrier(function, flow, after_doubts), needs_meeting))
    return refuse_warp_synchronous("after a loop that may wait for another lane through a plain load", *line);
  if (const auto line =
          find_line(function, blocks_before_barrier(function, flow, after_yields), shows_active_lanes))
    return refuse_warp_synchronous(
        "after a loop with an atomic or a volatile load, in a kernel that calls a function or divides",
        *line);
  return {};
}

}  // namespace longhaul::rewrite
