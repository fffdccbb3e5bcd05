// Finds all the loops of a function and how they nest, irreducible loops included. The result is
// Steensgaard's loop nesting forest.
#pragma once

#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

using LoopId = std::uint32_t;

// The search costs the function's size times the depth of its loops, so a deeper nest than this is refused.
constexpr std::uint32_t kDeepestLoopNest = 256;

// A loop is a strongly connected region. Its children are the cycles that remain when the edges to its
// headers are removed.
struct Loop {
  // Headers are entered from outside the loop. An irreducible loop has several.
  std::vector<BlockId> headers;
  std::vector<BlockId> blocks;  // The blocks are in reverse postorder, and include those of inner loops.
  LoopId parent = kNone;
  std::vector<LoopId> children;
  std::uint32_t depth = 1;
};

class LoopForest {
 public:
  explicit LoopForest(const FlowGraph& graph);

  // Parents come before their children.
  const std::vector<Loop>& loops() const { return loops_; }
  const Loop& operator[](LoopId loop) const { return loops_[loop]; }

  // Returns the innermost loop that contains the block, or kNone.
  LoopId innermost(BlockId block) const { return innermost_[block]; }
  std::uint32_t depth_of(BlockId block) const {
    return innermost(block) == kNone ? 0 : loops_[innermost(block)].depth;
  }
  bool is_header(BlockId block) const { return is_header_[block]; }
  bool contains(LoopId loop, BlockId block) const;
  // Returns true if the search stopped at kDeepestLoopNest, and so may have missed cycles.
  bool too_deep() const { return too_deep_; }

 private:
  void add_loop(const FlowGraph& graph, LoopId parent, std::vector<BlockId> blocks);

  std::vector<Loop> loops_;
  std::vector<LoopId> innermost_;
  std::vector<bool> is_header_;
  bool too_deep_ = false;
};

// Returns the latches, which are the blocks of the loop that branch to `header`.
std::vector<BlockId> latches_of(const FlowGraph& graph, const LoopForest& forest, LoopId loop,
                                BlockId header);

}  // namespace longhaul::rewrite
