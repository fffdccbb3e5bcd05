#include "rewrite/convergence/needless_holds.h"

#include <algorithm>
#include <ranges>

#include "rewrite/warps/yields.h"

namespace longhaul::rewrite {
namespace {

bool is_ordered_load(const Instruction& instruction) {
  return instruction.opcode == "ld" && !is_private(instruction) &&
         (instruction.has("volatile") || instruction.has("relaxed") || instruction.has("acquire"));
}

// Returns true if the poll belongs to an innermost loop that spins, and that is sure to yield in every trip.
bool follows_yield(const SlicedKernel& kernel, const Endings& endings, const Yields& yields, BlockId poll) {
  const LoopId id = endings.forest.innermost(poll);
  if (id == kNone) return false;
  const Loop& loop = endings.forest[id];
  return loop.children.empty() && yields.spins[loop.headers[0]] &&
         std::ranges::any_of(loop.blocks, [&](BlockId block) {
           return endings.dominators.dominates(block, poll) &&
                  std::ranges::any_of(kernel.function.blocks[block].code, is_ordered_load);
         });
}

// A lane that suspends in a spin has yielded first, which has already released the lanes that waited for it.
void drop_holds_after_spins(const SlicedKernel& kernel, const WarpFlow& flow,
                            std::vector<Meeting>& meetings) {
  if (flow.original.needs.is_lockstep() || kernel.module.sm() < kVolta) return;
  const Endings& endings = flow.endings;
  const Yields yields(kernel, endings);
  std::vector<bool> strands_lanes(endings.graph.size());
  for (const BlockId block : endings.graph.order())
    strands_lanes[block] = endings.is_poll[block] && !follows_yield(kernel, endings, yields, block);
  const std::vector<std::uint32_t> latest = find_latest(endings, std::move(strands_lanes));
  for (Meeting& meeting : meetings) {
    if (latest[meeting.point] <= endings.graph.rank(meeting.waypoint)) meeting.needs_hold = false;
  }
}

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
void drop_holds_before_private_work(const Endings& endings, std::vector<Meeting>& meetings) {
  std::vector<bool> stops_quietly = endings.is_quiet;
  auto meeting = meetings.rbegin();
  for (const BlockId block : endings.graph.order() | std::views::reverse) {
    if (endings.is_private[block] && !endings.is_poll[block] && !endings.graph.successors(block).empty()) {
      stops_quietly[block] = std::ranges::all_of(endings.graph.successors(block),
                                                 [&](BlockId next) { return stops_quietly[next]; });
    }
    if (meeting == meetings.rend() || meeting->point != block) continue;
    if (stops_quietly[block] && !meeting->needs_mask) meeting->needs_hold = false;
    if (meeting->needs_hold && endings.post_dominator[meeting->waypoint] == block)
      stops_quietly[block] = true;
    ++meeting;
  }
}

}  // namespace

void drop_needless_holds(const SlicedKernel& kernel, const WarpFlow& flow, std::vector<Meeting>& meetings) {
  drop_holds_after_spins(kernel, flow, meetings);
  drop_holds_in_private_loops(flow.endings, meetings);
  drop_holds_before_private_work(flow.endings, meetings);
}

}  // namespace longhaul::rewrite
