// Orders a function's blocks for printing, as nearly as possible in the order in which they were written.
//
// The order changes what ptxas does. If a loop has several exits that never join, ptxas reconverges the warp
// at only one, and their order helps to decide which. So the program's own blocks keep their order, and a
// path on which a thread only suspends or returns early comes before any other exit.
//
//   loop: @%p bra save; bra rest;          loop: @!%p bra rest;
//   rest: ...                        ->    save: ...               (after put_early(save))
//   save: ...                              rest: ...
#pragma once

#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

class BlockOrder {
 public:
  // Records the function's present order of blocks as the written order. A block that is added later goes
  // just before the blocks that it leads to.
  explicit BlockOrder(const Function& function);

  // Places the block as early as it can go, and with it every block whose predecessors are all placed early.
  void put_early(BlockId block) { set_place(block, kEarly); }
  // Places a copied block after the written blocks. Copies keep the order that their originals have.
  void put_like(BlockId copy, BlockId original);

  // Reorders the blocks, keeping each loop contiguous, and drops jumps to the next block. The function is not
  // in normal form afterwards.
  void apply(Function& function) const;

 private:
  static constexpr std::uint32_t kEarly = 0;

  void set_place(BlockId block, std::uint32_t place);
  std::vector<std::uint32_t> all_places(const FlowGraph& graph) const;

  std::vector<std::uint32_t> places_;
  std::uint32_t written_;
};

}  // namespace longhaul::rewrite
