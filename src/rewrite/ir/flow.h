// This file has the control-flow graph, dominators, and the *normal form* that every pass keeps.
//
// In normal form no basic block falls through. Each ends in a `ret`, `exit`, `trap`, `brx.idx` or `bra` that
// has no guard predicate, and one guarded `bra` may come just before a final `bra`. Calls and synchronising
// instructions never have a guard. A block's *terminator* is the one or two instructions that end it.
#pragma once

#include <cstddef>
#include <vector>

#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {

constexpr std::uint32_t kNone = ~0U;

// A Position names one instruction by its block and its index in that block.
struct Position {
  BlockId block = 0;
  std::size_t index = 0;
};

// Keeps only the blocks in `order`, and renumbers them in that order.
void keep_blocks(Function& function, const std::vector<BlockId>& order);

// Returns the index of the first instruction of the block's terminator.
std::size_t terminator_index(const ptx::Block& block);

// Calls `visit` with a reference to each branch target of the block, so that the visitor can change it.
template <class BlockType, class Visitor>
void for_each_target(BlockType& block, const Visitor& visit) {
  if (block.code.empty()) return;
  for (std::size_t i = terminator_index(block); i < block.code.size(); ++i) {
    for (auto& operand : block.code[i].operands) {
      ptx::for_each_operand(operand, [&](auto& part) {
        if (part.is(Operand::Kind::Label)) visit(part.id);
      });
    }
  }
}

void retarget(ptx::Block& block, BlockId from, BlockId to);

// Moves the code from `position` on into a new block, and returns that block. The old block is left without a
// terminator.
BlockId split_off(Function& function, Position position);

// A FlowGraph is a snapshot: it does not follow later edits. Its order and its predecessor lists hold only
// blocks that the entry can reach.
class FlowGraph {
 public:
  explicit FlowGraph(const Function& function);
  // Makes a graph from successor lists, with node 0 as the entry.
  explicit FlowGraph(std::vector<std::vector<BlockId>> successors);

  std::size_t size() const { return successors_.size(); }
  const std::vector<BlockId>& successors(BlockId block) const { return successors_[block]; }
  const std::vector<std::vector<BlockId>>& all_successors() const { return successors_; }
  const std::vector<BlockId>& predecessors(BlockId block) const { return predecessors_[block]; }
  // order() lists the blocks in reverse postorder, and rank() returns a block's index in that list.
  const std::vector<BlockId>& order() const { return order_; }
  std::uint32_t rank(BlockId block) const { return rank_[block]; }

 private:
  std::vector<std::vector<BlockId>> successors_;
  std::vector<std::vector<BlockId>> predecessors_;
  std::vector<BlockId> order_;
  std::vector<std::uint32_t> rank_;
};

class Dominators {
 public:
  explicit Dominators(const FlowGraph& graph);

  // Returns the immediate dominator, or kNone for the entry and for an unreachable block.
  BlockId immediate(BlockId block) const { return immediate_[block]; }
  // Every block dominates itself.
  bool dominates(BlockId a, BlockId b) const {
    return first_[a] <= first_[b] && first_[b] < first_[a] + size_[a];
  }

 private:
  std::vector<BlockId> immediate_;
  // Each subtree of the dominator tree is a range of preorder numbers.
  std::vector<std::uint32_t> first_;
  std::vector<std::uint32_t> size_;
};

// Marks the blocks in `ends`, and every block that has a path to one of them.
std::vector<bool> blocks_leading_to(const FlowGraph& graph, std::vector<BlockId> ends);

// Returns each block's nearest post-dominator, or kNone if it has no path to `end`.
std::vector<BlockId> find_post_dominators(const std::vector<std::vector<BlockId>>& successors, BlockId end);

// Returns the blocks in postorder from the entry, visiting each block's successors in the order given.
std::vector<BlockId> postorder(const std::vector<std::vector<BlockId>>& successors);

}  // namespace longhaul::rewrite
