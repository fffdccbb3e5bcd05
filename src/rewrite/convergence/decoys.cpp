#include "rewrite/convergence/decoys.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "rewrite/analysis/liveness.h"

namespace longhaul::rewrite {
namespace {

bool runs_in_every_trip(const FlowGraph& graph, const LoopForest& forest, const Dominators& dominators,
                        LoopId loop, BlockId block) {
  return forest.contains(loop, block) &&
         std::ranges::all_of(latches_of(graph, forest, loop, forest[loop].headers[0]),
                             [&](BlockId latch) { return dominators.dominates(block, latch); });
}

// The fence keeps ptxas from taking the block for a mere jump. Without the zeros, registers that only the
// real path sets would seem live long before.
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

void plan_for_loops(SlicedKernel& kernel, const Endings& endings, const std::vector<Meeting>& meetings) {
  const LoopForest& forest = endings.forest;
  // An exit that every trip passes comes first, then one that stays in the loop around, and then the last.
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
        kernel.decoys[forest[loop].headers[0]] = {meeting.point};
      }
    }
  }
}

// The branch goes from the last block of the return to the nearest meeting point that the return leads
// around.
void plan_for_returns(SlicedKernel& kernel, const Endings& endings, const std::vector<Meeting>& meetings) {
  std::unordered_map<BlockId, BlockId> last_meeting;
  for (const Meeting& meeting : meetings) {
    if (endings.forest.innermost(meeting.point) == kNone) last_meeting[meeting.gate] = meeting.point;
  }
  const auto leaves = [&](BlockId block) { return endings.leaves(block); };
  std::vector<bool> has_left(endings.graph.size());
  for (const BlockId block : endings.graph.order()) {
    has_left[block] = leaves(block) || (block != 0 && has_left[endings.dominators.immediate(block)]);
    if (has_left[block] || !std::ranges::all_of(endings.graph.successors(block), leaves)) continue;
    const std::vector<bool> leads_here = blocks_leading_to(endings.graph, {block});
    for (BlockId gate = block; gate != kNone; gate = endings.dominators.immediate(gate)) {
      const auto meeting = last_meeting.find(gate);
      if (meeting == last_meeting.end() || leads_here[meeting->second]) continue;
      kernel.decoys[block] = {meeting->second};
      break;
    }
  }
}

}  // namespace

void plan_decoys(SlicedKernel& kernel, const Endings& endings, const std::vector<Meeting>& meetings) {
  plan_for_loops(kernel, endings, meetings);
  plan_for_returns(kernel, endings, meetings);
}

void add_decoys(SlicedKernel& kernel) {
  if (kernel.decoys.empty()) return;
  const FlowGraph graph(kernel.function);
  const LoopForest forest(graph);
  const Dominators dominators(graph);
  std::optional<Liveness> liveness;
  for (const auto& [source, decoy] : kernel.decoys) {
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
