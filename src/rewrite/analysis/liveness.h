#pragma once

#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

// Stands for the carry flag, which `add.cc` writes and `addc` reads, in a set of registers.
constexpr RegisterId kCarryFlag = kNone;

// Sorted.
using RegisterSet = std::vector<RegisterId>;

bool contains(const RegisterSet& set, RegisterId id);

// The registers whose value at the start of each block may still be read.
class Liveness {
 public:
  // With `only`, of just the registers that it marks.
  Liveness(const Function& function, const FlowGraph& graph, const std::vector<bool>* only = nullptr);

  const RegisterSet& on_entry(BlockId block) const { return on_entry_[block]; }

 private:
  std::vector<RegisterSet> on_entry_;
};

RegisterSet written_in(const Function& function, const std::vector<BlockId>& blocks);

}  // namespace longhaul::rewrite
