// The nest of all cycles in a function, irreducible ones too (Steensgaard's forest).
#pragma once

#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

using LoopId = std::uint32_t;

// Finding loops costs the function's size times their depth, so deeper nests are refused.
constexpr std::uint32_t kDeepestLoopNest = 256;

// A strongly connected region. Without the edges to its headers, its remaining cycles are its children.
struct Loop {
  std::vector<BlockId> headers;  // The blocks entered from outside; more than one if it is irreducible.
  std::vector<BlockId> blocks;   // Its children's too, in reverse postorder.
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

  LoopId innermost(BlockId block) const { return innermost_[block]; }  // Or kNone.
  std::uint32_t depth_of(BlockId block) const {
    return innermost(block) == kNone ? 0 : loops_[innermost(block)].depth;
  }
  bool is_header(BlockId block) const { return is_header_[block]; }
  bool contains(LoopId loop, BlockId block) const;
  // True if the search stopped at kDeepestLoopNest, and so may have missed cycles.
  bool too_deep() const { return too_deep_; }

 private:
  void add_loop(const FlowGraph& graph, LoopId parent, std::vector<BlockId> blocks);

  std::vector<Loop> loops_;
  std::vector<LoopId> innermost_;
  std::vector<bool> is_header_;
  bool too_deep_ = false;
};

// The blocks of the loop that branch to `header`.
std::vector<BlockId> latches_of(const FlowGraph& graph, const LoopForest& forest, LoopId loop,
                                BlockId header);

}  // namespace longhaul::rewrite
