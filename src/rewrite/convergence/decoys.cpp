#include "rewrite/convergence/decoys.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "rewrite/analysis/liveness.h"

namespace longhaul::rewrite {
namespace {

struct Decoy {
  BlockId target = 0;       // This is the meeting point to keep.
  bool is_in_copy = false;  // The decoy is in the copy of the body.
};

// The key is the block that the decoy starts from.
using Decoys = std::map<BlockId, Decoy>;

bool runs_in_every_trip(const FlowGraph& graph, const LoopForest& forest, const Dominators& dominators,
                        LoopId loop, BlockId block) {
  return forest.contains(loop, block) &&
         std::ranges::all_of(latches_of(graph, forest, loop, forest[loop].headers[0]),
                             [&](BlockId latch) { return dominators.dominates(block, latch); });
}

// The fence keeps ptxas from taking the block for a mere jump. Registers that only the real path sets are set
// to zero here, or they would seem live long before.
BlockId add_decoy(Function& function, const Liveness& liveness, BlockId source, BlockId target) {
  Builder build(function);
  build.fence("cta");
  const RegisterSet& set = liveness.on_entry(source);
  for (const RegisterId id : liveness.on_entry(target)) {
    if (id != kCarryFlag && !contains(set, id))
      build.from_words(build.value_of(id), std::vector<Value>(words_in(function.registers[id]), 0));
  }
  build.jump(target);
  return build.block();
}

void plan_for_loops(const Endings& endings, const std::vector<Meeting>& meetings, Decoys& decoys) {
  const LoopForest& forest = endings.forest;
  // The best exit is one that every trip passes, then one that stays in the enclosing loop, and then the
  // last.
  using Merit = std::tuple<bool, std::uint32_t, std::uint32_t>;
  std::vector<std::optional<Merit>> best(forest.loops().size());
  for (const Meeting& meeting : meetings) {
    for (const BlockId source : endings.graph.predecessors(meeting.point)) {
      for (LoopId loop = forest.innermost(source); loop != kNone && !forest.contains(loop, meeting.point);
           loop = forest[loop].parent) {
        const Merit merit = {runs_in_every_trip(endings.graph, forest, endings.dominators, loop, source),
                             forest.depth_of(meeting.point), endings.graph.rank(source)};
        if (forest[loop].headers.size() > 1 || best[loop] >= merit) continue;
        best[loop] = merit;
        decoys[forest[loop].headers[0]] = {meeting.point};
      }
    }
  }
}

// The decoy goes from the last block of an early return to the nearest meeting point that the return leads
// around.
void plan_for_returns(const Endings& endings, const std::vector<Meeting>& meetings, Decoys& decoys) {
  std::unordered_map<BlockId, BlockId> last_meeting;
  for (const Meeting& meeting : meetings) {
    if (endings.forest.innermost(meeting.point) == kNone) last_meeting[meeting.waypoint] = meeting.point;
  }
  const auto leaves = [&](BlockId block) { return endings.leaves(block); };
  std::vector<bool> has_left(endings.graph.size());
  for (const BlockId block : endings.graph.order()) {
    has_left[block] = leaves(block) || (block != 0 && has_left[endings.dominators.immediate(block)]);
    if (has_left[block] || !std::ranges::all_of(endings.graph.successors(block), leaves)) continue;
    const std::vector<bool> leads_here = blocks_leading_to(endings.graph, {block});
    for (BlockId waypoint = block; waypoint != kNone; waypoint = endings.dominators.immediate(waypoint)) {
      const auto meeting = last_meeting.find(waypoint);
      if (meeting == last_meeting.end() || leads_here[meeting->second]) continue;
      decoys[block] = {meeting->second};
      break;
    }
  }
}

Decoys plan_decoys(const Endings& endings, const std::vector<Meeting>& meetings,
                   const std::vector<BlockId>& copy_of) {
  Decoys decoys;
  plan_for_loops(endings, meetings, decoys);
  plan_for_returns(endings, meetings, decoys);
  if (copy_of.empty()) return decoys;
  for (const auto& [source, decoy] : Decoys(decoys))
    decoys[copy_of[source]] = {.target = copy_of[decoy.target], .is_in_copy = true};
  return decoys;
}

}  // namespace

void add_decoys(SlicedKernel& kernel, const WarpFlow& flow, const std::vector<Meeting>& meetings,
                const std::vector<BlockId>& copy_of) {
  if (flow.divergence.whole_warps) return;
  const Decoys decoys = plan_decoys(flow.endings, meetings, copy_of);
  if (decoys.empty()) return;
  const FlowGraph graph(kernel.function);
  const LoopForest forest(graph);
  const Dominators dominators(graph);
  std::optional<Liveness> liveness;
  for (const auto& [source, decoy] : decoys) {
    const LoopId loop = forest.innermost(source);
    const auto is_sure = [&](BlockId exit) {
      return runs_in_every_trip(graph, forest, dominators, loop, exit);
    };
    if (loop != kNone && !decoy.is_in_copy && std::ranges::any_of(graph.predecessors(decoy.target), is_sure))
      continue;
    if (!liveness) liveness.emplace(kernel.function, graph);
    const BlockId path = add_decoy(kernel.function, *liveness, source, decoy.target);
    const BlockId rest = split_off(kernel.function, {source, 0});
    Builder build(kernel.function, source);
    build.branch(build.compare("eq", build.active_lanes(), 0), path, rest);
  }
}

}  // namespace longhaul::rewrite
