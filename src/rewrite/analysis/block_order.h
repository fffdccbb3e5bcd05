// Orders a function's blocks for printing, as nearly as they were written as possible.
//
// The order changes what ptxas does. Of a loop's exits that never join, it makes lanes meet at only one, and
// their order is among the things that decide which. So the program's own blocks keep their order, and a path
// on which a thread only suspends or returns early comes before any other exit.
#pragma once

#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

class BlockOrder {
 public:
  // Takes the function's present blocks to be in the written order. A block that is added later goes just
  // before those that it leads to.
  explicit BlockOrder(const Function& function);

  // Puts the block, and all that only such blocks lead to, as early as it can go.
  void put_early(BlockId block) { set_place(block, kEarly); }
  // Puts a copy among the other copies as its original is among the written blocks.
  void put_like(BlockId copy, BlockId original);

  // Leaves normal form: reorders the blocks, keeping each loop in one piece, and drops jumps to the next one.
  void apply(Function& function) const;

 private:
  static constexpr std::uint32_t kEarly = 0;

  void set_place(BlockId block, std::uint32_t place);
  std::vector<std::uint32_t> all_places(const FlowGraph& graph) const;

  std::vector<std::uint32_t> places_;
  std::uint32_t written_;
};

}  // namespace longhaul::rewrite
