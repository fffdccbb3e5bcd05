// Liveness analysis finds the registers whose value at the start of a block may still be read. A write with a
// guard predicate does not end a live range, because it may not happen.
#pragma once

#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

// In a set of registers, this id stands for the carry flag, which `add.cc` writes and `addc` reads.
constexpr RegisterId kCarryFlag = kNone;

// A RegisterSet is sorted and has no duplicates.
using RegisterSet = std::vector<RegisterId>;

bool contains(const RegisterSet& set, RegisterId id);

// Liveness holds the registers that are live on entry to each block.
class Liveness {
 public:
  // If `only` is given, the analysis covers just the registers that it marks, and not the carry flag.
  Liveness(const Function& function, const FlowGraph& graph, const std::vector<bool>* only = nullptr);

  const RegisterSet& on_entry(BlockId block) const { return on_entry_[block]; }

 private:
  std::vector<RegisterSet> on_entry_;
};

RegisterSet written_in(const Function& function, const std::vector<BlockId>& blocks);

}  // namespace longhaul::rewrite
