// Finds each floating-point product that ptxas may fuse into an addition, and follows its value to every use.
// prepare/fusion.h uses the result. Here the product %m has one sum, which it reaches negated:
//
//   mul.f32 %m, %a, %b;  neg.f32 %n, %m;  add.f32 %s, %s, %n;
#pragma once

#include <vector>

#include "rewrite/analysis/liveness.h"

namespace longhaul::rewrite {

// Returns true for a floating-point `mul` or approximate `div` that has no rounding modifier.
bool is_product(const Instruction& instruction);
// Returns true for a floating-point `add` or `sub` that has no rounding modifier.
bool is_sum(const Instruction& instruction);

struct Product {
  struct Sum {
    Position position;
    std::size_t operand = 0;
    bool negated = false;
  };

  Position position;
  std::vector<Sum> sums;  // The product reaches these sums directly, or through `mov` and `neg`.
  bool has_other_use = false;
  // This is true if the value goes where ptxas may follow it and this analysis cannot: into a vector, local
  // memory or a multiplication by one.
  bool may_hide_sums = false;
  bool is_passed = false;  // This is true if the value is passed to a callee or returned to the caller.
  bool outlives_call = false;
  bool outlives_synchronisation = false;
  // The value is live on entry to these blocks.
  std::vector<BlockId> blocks_entered;
  bool is_sole_source = true;  // This is true if no other value can reach the sums in the product's register.

  // Returns true if ptxas might fuse the product. `has_other_use` does not rule that out, because the other
  // use may be dead code.
  bool may_fuse() const { return !sums.empty() || may_hide_sums; }
};

std::vector<Product> find_products(const Function& function, const FlowGraph& graph);

}  // namespace longhaul::rewrite
