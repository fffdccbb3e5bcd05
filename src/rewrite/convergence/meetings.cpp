#include "rewrite/convergence/meetings.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/convergence/masked_waits.h"
#include "rewrite/convergence/meeting_points.h"

namespace longhaul::rewrite {
namespace {

// Marks the loops in which lanes may drift into different trips unnoticed. Such a loop does only private
// work, and the lanes that leave it are held.
std::vector<bool> find_private_loops(const Endings& endings, const std::vector<Meeting>& meetings) {
  std::vector<bool> is_held(endings.graph.size());
  for (const Meeting& meeting : meetings) is_held[meeting.point] = meeting.needs_hold;
  const LoopForest& forest = endings.forest;
  std::vector<bool> is_private(forest.loops().size());
  for (LoopId loop = 0; loop < is_private.size(); ++loop) {
    const auto is_safe = [&](BlockId next) {
      return forest.contains(loop, next) || is_held[next] || endings.is_quiet[next];
    };
    const LoopId parent = forest[loop].parent;
    is_private[loop] =
        (parent != kNone && is_private[parent]) ||
        std::ranges::all_of(forest[loop].blocks, [&](BlockId block) {
          return endings.is_private[block] && std::ranges::all_of(endings.graph.successors(block), is_safe);
        });
  }
  return is_private;
}

void drop_holds_in_private_loops(const Endings& endings, std::vector<Meeting>& meetings) {
  const std::vector<bool> is_private = find_private_loops(endings, meetings);
  for (Meeting& meeting : meetings) {
    const LoopId loop = endings.forest.innermost(meeting.point);
    if (loop != kNone && is_private[loop] && !meeting.needs_mask) meeting.needs_hold = false;
  }
}

// A hold is of no use if the lanes that pass it do only private work until the next one, and ptxas is sure to
// make them meet there.
void drop_needless_holds(const Endings& endings, std::vector<Meeting>& meetings) {
  std::vector<bool> stops_quietly = endings.is_quiet;
  auto meeting = meetings.rbegin();
  for (const BlockId block : endings.graph.order() | std::views::reverse) {
    if (endings.is_private[block] && !endings.is_poll[block] && !endings.graph.successors(block).empty()) {
      stops_quietly[block] = std::ranges::all_of(endings.graph.successors(block),
                                                 [&](BlockId next) { return stops_quietly[next]; });
    }
    if (meeting == meetings.rend() || meeting->point != block) continue;
    if (stops_quietly[block] && !meeting->needs_mask) meeting->needs_hold = false;
    if (meeting->needs_hold && endings.post_dominator[meeting->gate] == block) stops_quietly[block] = true;
    ++meeting;
  }
}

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
  drop_holds_in_private_loops(flow.endings, meetings);
  drop_needless_holds(flow.endings, meetings);
  return meetings;
}

Holds add_holds(SlicedKernel& kernel, const WarpFlow& flow, const std::vector<Meeting>& meetings) {
  Holds holds = {.divergent_blocks = flow.divergence.divergent_blocks};
  if (flow.divergence.whole_warps) return holds;

  std::map<BlockId, BlockId> last_meeting;
  std::vector<std::pair<BlockId, Instruction>> held_points;
  for (const Meeting& meeting : meetings) {
    last_meeting[meeting.gate] = meeting.point;
    if (meeting.needs_hold)
      held_points.emplace_back(meeting.point, source_of(kernel.function, flow.endings.graph, meeting.point));
  }
  holds.may_block = !held_points.empty() && may_wait_for_lane(kernel, flow);
  for (const auto& [block, point] : last_meeting) {
    const BlockId gate =
        split(kernel, holds.divergent_blocks, {block, terminator_index(kernel.function.blocks[block])});
    Builder(kernel.function, block).jump(gate);
    holds.gates[gate] = point;
  }
  for (const auto& [point, where] : held_points) add_hold(kernel, holds.divergent_blocks, point, where);
  holds.divergent_blocks.resize(kernel.function.blocks.size());
  return holds;
}

}  // namespace longhaul::rewrite
