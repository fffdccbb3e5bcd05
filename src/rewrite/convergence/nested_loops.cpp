#include "rewrite/convergence/nested_loops.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "rewrite/analysis/loops.h"

namespace longhaul::rewrite {
namespace {

// Trying a latch takes time in proportion to the loop's size. The hardware also has convergence barriers for
// only this many levels.
constexpr std::size_t kMostLatchesTried = 16;

// Returns the blocks that lead to `latch` without passing `header`, and that header.
std::unordered_set<BlockId> natural_loop(const FlowGraph& graph, BlockId header, BlockId latch) {
  std::unordered_set<BlockId> blocks = {header};
  for (std::vector<BlockId> pending = {latch}; !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    if (blocks.insert(block).second)
      std::ranges::copy(graph.predecessors(block), std::back_inserter(pending));
  }
  return blocks;
}

// Returns the blocks outside `blocks` that they lead to, except those that do nothing but end the thread.
std::set<BlockId> ways_on(const Function& function, const FlowGraph& graph,
                          const std::unordered_set<BlockId>& blocks) {
  const auto only_ends = [&](BlockId block) {
    for (int hops = 0; hops < 4 && function.blocks[block].code.size() == 1; ++hops) {
      if (graph.successors(block).empty()) return true;
      block = graph.successors(block)[0];
    }
    return false;
  };
  std::set<BlockId> targets;
  for (const BlockId block : blocks) {
    for (const BlockId next : graph.successors(block)) {
      if (!blocks.contains(next) && !only_ends(next)) targets.insert(next);
    }
  }
  return targets;
}

void separate(Function& function, const FlowGraph& graph, const LoopForest& forest, LoopId loop) {
  const BlockId first_header = forest[loop].headers[0];
  const std::vector<BlockId> latches = latches_of(graph, forest, loop, first_header);
  BlockId header = first_header;
  for (std::size_t i = 0; i + 1 < latches.size() && i < kMostLatchesTried; ++i) {
    const std::unordered_set<BlockId> inner = natural_loop(graph, first_header, latches[i]);
    const std::set<BlockId> targets = ways_on(function, graph, inner);
    if (targets.size() != 1 || !forest.contains(loop, *targets.begin())) continue;
    Builder outer(function);
    outer.jump(header);
    for (const BlockId source : graph.predecessors(first_header)) {
      if (!inner.contains(source)) retarget(function.blocks[source], header, outer.block());
    }
    header = outer.block();
  }
}

}  // namespace

void separate_nested_loops(SlicedKernel& kernel) {
  const FlowGraph graph(kernel.function);
  const LoopForest forest(graph);
  for (LoopId loop = 0; loop < forest.loops().size(); ++loop) {
    if (forest[loop].headers.size() == 1) separate(kernel.function, graph, forest, loop);
  }
}

}  // namespace longhaul::rewrite
