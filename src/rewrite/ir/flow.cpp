#include "rewrite/ir/flow.h"

#include <algorithm>
#include <iterator>

namespace longhaul::rewrite {
namespace {

std::vector<std::vector<BlockId>> targets_by_block(const Function& function) {
  std::vector<std::vector<BlockId>> successors(function.blocks.size());
  for (BlockId block = 0; block < successors.size(); ++block) {
    std::vector<BlockId>& targets = successors[block];
    for_each_target(function.blocks[block], [&](BlockId target) { targets.push_back(target); });
    // Later blocks are visited first, so that the reverse postorder keeps the written order where it can.
    std::sort(targets.rbegin(), targets.rend());
    targets.erase(std::unique(targets.begin(), targets.end()), targets.end());
  }
  return successors;
}

}  // namespace

std::size_t terminator_index(const ptx::Block& block) {
  const std::size_t size = block.code.size();
  return size >= 2 && std::string_view(block.code[size - 2].opcode) == "bra" ? size - 2 : size - 1;
}

void retarget(ptx::Block& block, BlockId from, BlockId to) {
  for_each_target(block, [&](BlockId& target) {
    if (target == from) target = to;
  });
}

BlockId split_off(Function& function, Position position) {
  const BlockId rest = Builder(function).block();
  std::vector<Instruction>& code = function.blocks[position.block].code;
  const auto cut = code.begin() + static_cast<std::ptrdiff_t>(position.index);
  function.blocks[rest].code.assign(std::make_move_iterator(cut), std::make_move_iterator(code.end()));
  code.erase(cut, code.end());
  return rest;
}

void keep_blocks(Function& function, const std::vector<BlockId>& order) {
  std::vector<BlockId> renumbered(function.blocks.size(), kNone);
  std::vector<ptx::Block> blocks;
  blocks.reserve(order.size());
  for (const BlockId block : order) {
    renumbered[block] = static_cast<BlockId>(blocks.size());
    blocks.push_back(std::move(function.blocks[block]));
  }
  for (ptx::Block& block : blocks)
    for_each_target(block, [&](BlockId& target) { target = renumbered[target]; });
  function.blocks = std::move(blocks);
}

std::vector<BlockId> postorder(const std::vector<std::vector<BlockId>>& successors) {
  std::vector<BlockId> order;
  std::vector<bool> seen(successors.size());
  std::vector<Position> path = {{0, 0}};
  seen[0] = true;
  while (!path.empty()) {
    auto& [block, next] = path.back();
    if (next == successors[block].size()) {
      order.push_back(block);
      path.pop_back();
    } else if (const BlockId successor = successors[block][next++]; !seen[successor]) {
      seen[successor] = true;
      path.push_back({successor, 0});
    }
  }
  return order;
}

FlowGraph::FlowGraph(const Function& function) : FlowGraph(targets_by_block(function)) {}

FlowGraph::FlowGraph(std::vector<std::vector<BlockId>> successors)
    : successors_(std::move(successors)), predecessors_(size()), rank_(size(), kNone) {
  order_ = postorder(successors_);
  std::reverse(order_.begin(), order_.end());
  for (std::uint32_t i = 0; i < order_.size(); ++i) {
    rank_[order_[i]] = i;
    for (const BlockId successor : successors_[order_[i]]) predecessors_[successor].push_back(order_[i]);
  }
}

// This is the iterative algorithm of Cooper, Harvey and Kennedy, with blocks numbered in reverse postorder.
Dominators::Dominators(const FlowGraph& graph)
    : immediate_(graph.size(), kNone), first_(graph.size(), kNone), size_(graph.size(), 1) {
  const std::vector<BlockId>& order = graph.order();
  std::vector<std::uint32_t> parent(order.size(), kNone);
  parent[0] = 0;
  const auto meet = [&](std::uint32_t a, std::uint32_t b) {
    while (a != b) (a > b ? a : b) = parent[std::max(a, b)];
    return a;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (std::uint32_t rank = 1; rank < order.size(); ++rank) {
      std::uint32_t common = kNone;
      const std::vector<BlockId>& sources = graph.predecessors(order[rank]);
      for (std::size_t i = sources.size(); i-- > 0;) {
        const std::uint32_t source = graph.rank(sources[i]);
        if (parent[source] != kNone) common = common == kNone ? source : meet(common, source);
      }
      changed = changed || parent[rank] != common;
      parent[rank] = common;
    }
  }

  for (std::size_t rank = order.size(); rank-- > 1;) size_[order[parent[rank]]] += size_[order[rank]];
  std::vector<std::uint32_t> next_free(order.size(), 1);
  first_[0] = 0;
  for (std::uint32_t rank = 1; rank < order.size(); ++rank) {
    immediate_[order[rank]] = order[parent[rank]];
    first_[order[rank]] = next_free[parent[rank]];
    next_free[parent[rank]] += size_[order[rank]];
    next_free[rank] = first_[order[rank]] + 1;
  }
}

std::vector<bool> blocks_leading_to(const FlowGraph& graph, std::vector<BlockId> ends) {
  std::vector<bool> leads(graph.size());
  for (std::vector<BlockId> pending = std::move(ends); !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    if (leads[block]) continue;
    leads[block] = true;
    std::ranges::copy(graph.predecessors(block), std::back_inserter(pending));
  }
  return leads;
}

// Post-dominators are the dominators of the reversed graph. `end` and the entry swap their numbers there,
// because a FlowGraph starts at node 0.
std::vector<BlockId> find_post_dominators(const std::vector<std::vector<BlockId>>& successors, BlockId end) {
  const auto swapped = [&](BlockId block) { return block == 0 || block == end ? end - block : block; };
  std::vector<std::vector<BlockId>> reversed(successors.size());
  for (BlockId block = 0; block < successors.size(); ++block) {
    for (const BlockId next : successors[block]) reversed[swapped(next)].push_back(swapped(block));
  }
  const Dominators post_dominators(FlowGraph(std::move(reversed)));
  std::vector<BlockId> nearest(successors.size());
  for (BlockId block = 0; block < nearest.size(); ++block)
    nearest[block] = swapped(post_dominators.immediate(swapped(block)));
  return nearest;
}

}  // namespace longhaul::rewrite
