#include "rewrite/analysis/loops.h"

#include <algorithm>

#include "rewrite/ir/components.h"

namespace longhaul::rewrite {

LoopForest::LoopForest(const FlowGraph& graph) : innermost_(graph.size(), kNone), is_header_(graph.size()) {
  ComponentFinder finder(graph.size());
  const auto find_children = [&](LoopId parent, const std::vector<BlockId>& blocks) {
    const auto successors = [&](BlockId block) -> const std::vector<BlockId>& {
      return graph.successors(block);
    };
    const auto follows = [&](BlockId block) { return innermost_[block] == parent && !is_header_[block]; };
    for (Component& component : finder.find(blocks, successors, follows)) {
      if (component.cyclic) add_loop(graph, parent, std::move(component.nodes));
    }
  };
  find_children(kNone, graph.order());
  for (LoopId loop = 0; loop < loops_.size(); ++loop) {
    if (loops_[loop].depth < kDeepestLoopNest) {
      find_children(loop, loops_[loop].blocks);
    } else {
      too_deep_ = true;
    }
  }
}

void LoopForest::add_loop(const FlowGraph& graph, LoopId parent, std::vector<BlockId> blocks) {
  const auto id = static_cast<LoopId>(loops_.size());
  Loop loop = {.blocks = std::move(blocks), .parent = parent};
  std::sort(loop.blocks.begin(), loop.blocks.end(),
            [&](BlockId a, BlockId b) { return graph.rank(a) < graph.rank(b); });
  for (const BlockId block : loop.blocks) innermost_[block] = id;
  for (const BlockId block : loop.blocks) {
    const std::vector<BlockId>& sources = graph.predecessors(block);
    if (std::any_of(sources.begin(), sources.end(),
                    [&](BlockId source) { return innermost_[source] != id; })) {
      loop.headers.push_back(block);
      is_header_[block] = true;
    }
  }
  if (parent != kNone) {
    loop.depth = loops_[parent].depth + 1;
    loops_[parent].children.push_back(id);
  }
  loops_.push_back(std::move(loop));
}

bool LoopForest::contains(LoopId loop, BlockId block) const {
  LoopId around = block < innermost_.size() ? innermost_[block] : kNone;
  while (around != kNone && around > loop) around = loops_[around].parent;
  return around == loop;
}

std::vector<BlockId> latches_of(const FlowGraph& graph, const LoopForest& forest, LoopId loop,
                                BlockId header) {
  std::vector<BlockId> latches = graph.predecessors(header);
  std::erase_if(latches, [&](BlockId block) { return !forest.contains(loop, block); });
  return latches;
}

}  // namespace longhaul::rewrite
