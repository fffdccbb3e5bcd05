#include "rewrite/convergence/meetings.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/convergence/decoys.h"
#include "rewrite/convergence/masked_waits.h"
#include "rewrite/convergence/meeting_points.h"

namespace longhaul::rewrite {
namespace {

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
BlockId split(SlicedKernel& kernel, Position position) {
  const BlockId rest = split_off(kernel.function, position);
  kernel.divergent_blocks.resize(kernel.function.blocks.size());
  kernel.divergent_blocks[rest] = kernel.divergent_blocks[position.block];
  return rest;
}

// A meeting point that the rewriter made is blamed on the code before it.
Instruction source_of(const Function& function, const FlowGraph& graph, BlockId block) {
  for (; block != 0; block = graph.predecessors(block)[0]) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    const auto written = std::ranges::find_if(code, [](const Instruction& each) { return each.line != 0; });
    if (written != code.end()) return *written;
  }
  return {.line = function.line};
}

// An excused lane comes back with a resume word that is not zero.
void add_hold(SlicedKernel& kernel, BlockId point, const Instruction& where) {
  const BlockId rest = split(kernel, {point, 0});
  const BlockId suspend = kernel.add_site("meeting", point, where);
  kernel.sites.back().is_hold = true;
  Builder build(kernel.function, point);
  const Value& word = kernel.frame.resume_word;
  const Value stops = build.bit_and(kernel.slice_is_over(build), build.compare("eq", word, 0));
  build.assign(word, 0);
  build.branch(stops, suspend, rest);
}

}  // namespace

void add_preheaders(SlicedKernel& kernel) {
  const FlowGraph graph(kernel.function);
  const LoopForest forest(graph);
  for (LoopId loop = 0; loop < forest.loops().size(); ++loop) {
    for (const BlockId header : forest[loop].headers) {
      Builder build(kernel.function);
      build.jump(header);
      for (const BlockId source : graph.predecessors(header)) {
        if (!forest.contains(loop, source)) retarget(kernel.function.blocks[source], header, build.block());
      }
    }
  }
}

OrRefusal<void> hold_meetings(SlicedKernel& kernel, const Endings& endings) {
  std::vector<Meeting> meetings = find_meetings(kernel, endings);
  if (auto chosen = choose_masks(kernel, endings, meetings); !chosen) return chosen;
  drop_needless_holds(endings, meetings);
  for (const Meeting& meeting : meetings) {
    if (meeting.needs_anchor) kernel.anchors.try_emplace(meeting.point);
    if (meeting.needs_mask) kernel.anchors[meeting.point] = take_mask(kernel, meeting.gate);
  }
  if (kernel.whole_warps) return {};
  plan_decoys(kernel, endings, meetings);

  // Each gate becomes a block of its own, with nothing in it but the branch.
  std::map<BlockId, BlockId> last_meeting;
  for (const Meeting& meeting : meetings) last_meeting[meeting.gate] = meeting.point;
  std::vector<std::pair<BlockId, Instruction>> holds;
  for (const Meeting& meeting : meetings) {
    if (meeting.needs_hold)
      holds.emplace_back(meeting.point, source_of(kernel.function, endings.graph, meeting.point));
  }
  for (const auto& [block, point] : last_meeting) {
    const BlockId gate = split(kernel, {block, terminator_index(kernel.function.blocks[block])});
    Builder(kernel.function, block).jump(gate);
    kernel.gates[gate] = point;
  }
  for (const auto& [point, where] : holds) add_hold(kernel, point, where);
  kernel.divergent_blocks.resize(kernel.function.blocks.size());
  return {};
}

void add_anchors(SlicedKernel& kernel) {
  for (const auto& [point, mask] : kernel.anchors) {
    std::vector<Instruction> code = std::exchange(kernel.function.blocks[point].code, {});
    Builder build(kernel.function, point);
    build.synchronise_active_lanes();
    if (mask) wait_for_mask(build, *mask);
    for (Instruction& instruction : code) build.append(std::move(instruction));
  }
}

bool holds_may_block(const SlicedKernel& kernel, const Endings& endings) {
  bool may_wait = kernel.calls_may_wait();
  for (const BlockId block : endings.graph.order()) {
    const std::vector<Instruction>& code = kernel.function.blocks[block].code;
    may_wait = may_wait || (kernel.divergent_blocks[block] && std::ranges::any_of(code, waits_for_others)) ||
               (endings.forest.innermost(block) != kNone && std::ranges::any_of(code, can_wait_on));
  }
  return may_wait;
}

}  // namespace longhaul::rewrite
