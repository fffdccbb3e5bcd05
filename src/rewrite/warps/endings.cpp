#include "rewrite/warps/endings.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <unordered_set>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"

namespace longhaul::rewrite {
namespace {

// Returns the flow graph without the paths that leave. Where no other path is left, as in a loop that only
// ends by returning, an edge to `finish` takes their place.
std::vector<std::vector<BlockId>> successors_that_stay(const Endings& endings, BlockId finish) {
  const FlowGraph& graph = endings.graph;
  std::vector<std::vector<BlockId>> successors(graph.size());
  for (const BlockId block : graph.order()) {
    successors[block] = graph.successors(block);
    std::erase_if(successors[block], [&](BlockId next) { return endings.leaves(next); });
    if (successors[block].empty() && block != finish) successors[block] = {finish};
  }
  const LoopForest& forest = endings.forest;
  for (LoopId loop = 0; loop < forest.loops().size() && forest[loop].parent == kNone; ++loop) {
    const auto stays_inside = [&](BlockId block) {
      return std::ranges::all_of(successors[block],
                                 [&](BlockId next) { return forest.contains(loop, next); });
    };
    if (!std::ranges::all_of(forest[loop].blocks, stays_inside)) continue;
    for (const BlockId latch : latches_of(graph, forest, loop, forest[loop].headers[0]))
      successors[latch].push_back(finish);
  }
  return successors;
}

// Returns true if the result is the same whichever lanes run the instruction together, apart from the order
// of atomics.
bool ignores_other_lanes(const Instruction& instruction) {
  return ptx::semantics_of(instruction).synchronises == ptx::Synchronises::Nothing &&
         !may_exchange(instruction);
}

// Returns true if only one branch, or only one loop, leads to the block, as a side exit requires.
bool is_branched_to(const Endings& endings, BlockId block) {
  const std::vector<BlockId>& sources = endings.graph.predecessors(block);
  if (sources.size() == 1) return endings.graph.successors(sources[0]).size() > 1;
  const LoopId loop = sources.empty() ? kNone : endings.forest.innermost(sources[0]);
  return loop != kNone && std::ranges::all_of(sources, [&](BlockId source) {
           return endings.forest.innermost(source) == loop;
         });
}

// Marks the quiet endings. Also marks every block that could start a side exit, main exits included.
void mark_endings(const SlicedKernel& kernel, bool batched, Endings& endings) {
  const FlowGraph& graph = endings.graph;
  std::vector<bool> ends_alone(graph.size());
  // For each block, this holds the rank of the first block that dominates something after it.
  std::vector<std::uint32_t> first_way_in(graph.size(), kNone);
  for (const BlockId block : graph.order() | std::views::reverse) {
    const std::vector<Instruction>& code = kernel.function.blocks[block].code;
    endings.is_private[block] = std::ranges::all_of(code, is_private);
    if (endings.is_poll[block] || (block == kernel.finish && batched)) continue;
    const std::vector<BlockId>& successors = graph.successors(block);
    if (!std::ranges::all_of(successors, [&](BlockId next) { return ends_alone[next]; })) continue;
    ends_alone[block] = std::ranges::all_of(code, ignores_other_lanes);
    endings.is_quiet[block] = endings.is_private[block];
    for (const BlockId next : successors) {
      if (endings.is_quiet[next]) continue;
      endings.is_quiet[block] = false;
      first_way_in[block] =
          std::min({first_way_in[block], first_way_in[next], graph.rank(endings.dominators.immediate(next))});
    }
    endings.is_side_exit[block] = ends_alone[block] && !endings.is_quiet[block] &&
                                  first_way_in[block] >= graph.rank(block) && is_branched_to(endings, block);
  }
}

// If a loop has nothing but side exits, the last of them is taken to be its main exit.
void unmark_main_exits(Endings& endings) {
  const LoopForest& forest = endings.forest;
  for (LoopId loop = 0; loop < forest.loops().size(); ++loop) {
    BlockId last = kNone;
    bool has_main_exit = false;
    for (const BlockId block : forest[loop].blocks) {
      for (const BlockId next : endings.graph.successors(block)) {
        if (endings.is_quiet[next] || forest.contains(loop, next)) continue;
        has_main_exit = has_main_exit || !endings.is_side_exit[next];
        last = next;
      }
    }
    if (last != kNone && !has_main_exit) endings.is_side_exit[last] = false;
  }
}

}  // namespace

Endings::Endings(const SlicedKernel& kernel, bool batched)
    : graph(kernel.function),
      forest(graph),
      dominators(graph),
      is_poll(graph.size()),
      is_private(graph.size()),
      is_quiet(graph.size()),
      is_side_exit(graph.size()) {
  for (const Site& site : kernel.sites) is_poll[site.poll] = true;
  mark_endings(kernel, batched, *this);
  unmark_main_exits(*this);
  post_dominator = find_post_dominators(successors_that_stay(*this, kernel.finish), kernel.finish);
}

std::vector<BlockId> Endings::blocks_until(std::vector<BlockId> starts, BlockId end) const {
  std::unordered_set<BlockId> seen = {end};
  std::vector<BlockId> blocks;
  for (std::vector<BlockId> pending = std::move(starts); !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    if (!seen.insert(block).second) continue;
    blocks.push_back(block);
    std::ranges::copy(graph.successors(block), std::back_inserter(pending));
  }
  return blocks;
}

}  // namespace longhaul::rewrite
