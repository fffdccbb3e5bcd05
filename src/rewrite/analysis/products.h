// Follows each floating-point product that ptxas is free to fuse to everything that uses it.
#pragma once

#include <vector>

#include "rewrite/analysis/liveness.h"

namespace longhaul::rewrite {

// A `mul`, or an approximate `div`, with no rounding modifier.
bool is_product(const Instruction& instruction);
// An `add` or `sub` with none.
bool is_sum(const Instruction& instruction);

struct Product {
  struct Sum {
    Position position;
    std::size_t operand = 0;
    bool negated = false;
  };

  Position position;
  std::vector<Sum> sums;  // Reached directly, or through `mov` and `neg`.
  bool has_other_use = false;
  // It goes where ptxas may follow it and this cannot: into a vector, a local variable or a product by one.
  bool may_hide_sums = false;
  bool is_passed = false;  // To a callee, or back to the caller.
  bool outlives_call = false;
  bool outlives_synchronisation = false;
  std::vector<BlockId> blocks_entered;
  bool is_sole_source = true;  // No other value reaches its sums in the same register.

  // Another use prevents fusion only if it is not dead code.
  bool may_fuse() const { return !sums.empty() || may_hide_sums; }
};

std::vector<Product> find_products(const Function& function, const FlowGraph& graph);

}  // namespace longhaul::rewrite
