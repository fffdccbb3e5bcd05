#include "rewrite/convergence/meetings.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/convergence/masked_waits.h"
#include "rewrite/convergence/meeting_points.h"
#include "rewrite/convergence/needless_holds.h"

namespace longhaul::rewrite {
namespace {

// Moves the code from `position` on into a new block, which is as divergent as the old one.
BlockId split(SlicedKernel& kernel, std::vector<bool>& divergent_blocks, Position position) {
  const BlockId rest = split_off(kernel.function, position);
  divergent_blocks.resize(kernel.function.blocks.size());
  divergent_blocks[rest] = divergent_blocks[position.block];
  return rest;
}

// Returns the instruction at whose line a hold is reported. For a block that the rewriter made, that is an
// instruction before it.
Instruction source_of(const Function& function, const FlowGraph& graph, BlockId block) {
  for (; block != 0; block = graph.predecessors(block)[0]) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    const auto written = std::ranges::find_if(code, [](const Instruction& each) { return each.line != 0; });
    if (written != code.end()) return *written;
  }
  return {.line = function.line};
}

// An excused lane comes back with a resume word that is not zero.
void add_hold(SlicedKernel& kernel, std::vector<bool>& divergent_blocks, BlockId point,
              const Instruction& where) {
  const BlockId rest = split(kernel, divergent_blocks, {point, 0});
  const BlockId suspend = kernel.add_site("meeting", point, where);
  kernel.sites.back().is_hold = true;
  Builder build(kernel.function, point);
  const Value& word = kernel.frame.resume_word;
  const Value stops = build.bit_and(kernel.slice_is_over(build), build.compare("eq", word, 0));
  build.assign(word, 0);
  build.branch(stops, suspend, rest);
}

// Returns true if a loop, a barrier or a collective might wait for another lane of its warp.
bool may_wait_for_lane(const SlicedKernel& kernel, const WarpFlow& flow) {
  bool may_wait = kernel.calls_may_wait();
  for (const BlockId block : flow.endings.graph.order()) {
    const std::vector<Instruction>& code = kernel.function.blocks[block].code;
    may_wait = may_wait ||
               (flow.divergence.divergent_blocks[block] && std::ranges::any_of(code, waits_for_others)) ||
               (flow.endings.forest.innermost(block) != kNone && std::ranges::any_of(code, can_wait_on));
  }
  return may_wait;
}

}  // namespace

OrRefusal<std::vector<Meeting>> plan_meetings(const SlicedKernel& kernel, const WarpFlow& flow,
                                              const std::vector<BlockId>& funnels) {
  std::vector<Meeting> meetings = find_meetings(kernel, flow);
  if (auto chosen = choose_masks(kernel, flow, funnels, meetings); !chosen)
    return tl::unexpected(chosen.error());
  drop_needless_holds(kernel, flow, meetings);
  return meetings;
}

Holds add_holds(SlicedKernel& kernel, const WarpFlow& flow, const std::vector<Meeting>& meetings) {
  Holds holds = {.divergent_blocks = flow.divergence.divergent_blocks};
  if (flow.divergence.whole_warps) return holds;

  std::map<BlockId, BlockId> last_meeting;
  std::vector<std::pair<BlockId, Instruction>> held_points;
  for (const Meeting& meeting : meetings) {
    last_meeting[meeting.waypoint] = meeting.point;
    if (meeting.needs_hold)
      held_points.emplace_back(meeting.point, source_of(kernel.function, flow.endings.graph, meeting.point));
  }
  holds.may_block = !held_points.empty() && may_wait_for_lane(kernel, flow);
  for (const auto& [block, point] : last_meeting) {
    const BlockId waypoint =
        split(kernel, holds.divergent_blocks, {block, terminator_index(kernel.function.blocks[block])});
    Builder(kernel.function, block).jump(waypoint);
    holds.waypoints[waypoint] = point;
  }
  for (const auto& [point, where] : held_points) add_hold(kernel, holds.divergent_blocks, point, where);
  holds.divergent_blocks.resize(kernel.function.blocks.size());
  return holds;
}

}  // namespace longhaul::rewrite
