// Keeps ptxas's choice of which multiplications to fuse into additions, since fusing changes the last bit.
//
// ptxas fuses a `mul` (or an approximate `div`) with no rounding modifier when all its uses, through `mov`
// and `neg`, are an `add` or `sub` with none, in the same basic block. Barriers and shuffles do not end that
// block. Calls do, and so do the divisions and square roots that expand into calls. A rewrite changes the
// choice when it cuts a block, when it joins blocks by inlining, or when it changes how ptxas unrolls a loop.
#pragma once

#include <vector>

#include "rewrite/loops.h"
#include "rewrite/refusal.h"

namespace longhaul::rewrite {

struct Cut {
  BlockId before = 0;  // Left open.
  BlockId after = 0;   // Starts with the instruction at the position.
};

// Cuts blocks at `positions`, which ascend. A product that would have been fused across a cut is computed
// again beside each sum that uses it:
//
//   mul.f32 %m, %a, %b;  <cut>  add.f32 %s, %m, %c;    ->    <cut>  mul.f32 %t, %a, %b;  add.f32 %s, %t, %c;
Verdict<std::vector<Cut>> cut_blocks(Function& function, const std::vector<Position>& positions);

// Rounds the products that a call or a return keeps from being fused, before inlining removes it.
void pin_products_at_calls(Function& function);

// Rounds every product, as `--fmad false` does.
void pin_all_products(Function& function);

// A product that is added in the next iteration is fused in some of the copies when ptxas unrolls the loop,
// and no rewritten loop can be made to pick the same ones.
Verdict<void> check_carried_products(const Function& function, const Loop& loop);

}  // namespace longhaul::rewrite
