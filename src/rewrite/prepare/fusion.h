// This pass preserves ptxas's choice of which multiplications to fuse into additions, because fusing changes
// the last bit of the result.
//
// ptxas may fuse a product that has no rounding modifier if all its uses are sums that have none. It does so
// within a basic block. Across blocks it does so if a factor is a constant or a parameter, or if unrolling
// brings product and sum together. Safepoints, unrolling and inlining would change those choices, and the
// rules are not published. So for each product in doubt the pass asks the assembler (fusion_oracle.h): a
// product is fused if adding `.rn` to it changes the machine code. The pass then writes the answer into the
// PTX.
//
//   mul.f32 %m, %a, %b;  loop { add.f32 %s, %s, %m; }
//     ->   mul.rn.f32 %m, %a, %b;  loop { add.f32 %s, %s, %m; }       if ptxas does not fuse it
//     ->   loop { fma.rn.f32 %s, %a, %b, %s; }                        if it does
#pragma once

#include "rewrite/ir/contract.h"
#include "rewrite/prepare/call_plan.h"
#include "rewrite/prepare/fusion_oracle.h"

namespace longhaul::rewrite {

// Runs the pass on an extracted kernel in normal form. Refuses the kernel if a fusion cannot be learned or
// reproduced, unless `may_change_rounding` lets that product go unfused. If the oracle has no assembler, no
// product in doubt is fused.
OrRefusal<void> settle_fusion(ptx::Module& extracted, const CallPlan& plan, FusionOracle oracle,
                              bool may_change_rounding);

// This pass adds `.rn` to every multiplication and sum that has no rounding modifier, as `--fmad false` does.
//
//   mul.f32 %m, %a, %b;  add.f32 %s, %s, %m;    ->    mul.rn.f32 %m, %a, %b;  add.rn.f32 %s, %s, %m;
void forbid_fusion(ptx::Module& extracted);

}  // namespace longhaul::rewrite
