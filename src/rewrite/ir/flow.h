// The control-flow graph, and the normal form that every pass keeps.
//
// In normal form no block falls through. Each ends in `ret`, `exit`, `trap`, `brx.idx` or `bra`, unguarded,
// and a final `bra` may follow one guarded `bra`. Calls and synchronising instructions are never guarded.
#pragma once

#include <cstddef>
#include <vector>

#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {

constexpr std::uint32_t kNone = ~0U;

// The instruction `index` of `block`.
struct Position {
  BlockId block = 0;
  std::size_t index = 0;
};

// Also joins blocks as ptxas does, drops unreachable ones, and leaves an entry block with no predecessor. The
// blocks stay in their written order.
void normalise(Function& function);

// Keeps only these blocks, in this order.
void keep_blocks(Function& function, const std::vector<BlockId>& order);

// The index of the first of the instructions that end the block.
std::size_t terminator_index(const ptx::Block& block);

// Visits a reference to each target, so that it can be changed.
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

// Moves the code from `position` on into a new block, which it returns. The old block is left open.
BlockId split_off(Function& function, Position position);

// A snapshot, of the reachable blocks alone.
class FlowGraph {
 public:
  explicit FlowGraph(const Function& function);
  // From node 0.
  explicit FlowGraph(std::vector<std::vector<BlockId>> successors);

  std::size_t size() const { return successors_.size(); }
  const std::vector<BlockId>& successors(BlockId block) const { return successors_[block]; }
  const std::vector<std::vector<BlockId>>& all_successors() const { return successors_; }
  const std::vector<BlockId>& predecessors(BlockId block) const { return predecessors_[block]; }
  // Reverse postorder, and a block's place in it.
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

  // kNone for the entry, and for a block that cannot be reached.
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

// Marks the blocks that have a path to one of `ends`, and those too.
std::vector<bool> blocks_leading_to(const FlowGraph& graph, std::vector<BlockId> ends);

// Returns each block's nearest post-dominator, or kNone if it has no path to `end`.
std::vector<BlockId> find_post_dominators(const std::vector<std::vector<BlockId>>& successors, BlockId end);

// Postorder from the entry, taking each block's successors in the order given.
std::vector<BlockId> postorder(const std::vector<std::vector<BlockId>>& successors);

}  // namespace longhaul::rewrite
