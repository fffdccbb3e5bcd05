// Keeps ptxas's choice of which multiplications to fuse into additions, since fusing changes the last bit.
//
// ptxas may fuse a product with no rounding modifier if all its uses are sums with none. It does within a
// basic block. Across blocks it does if a factor is a constant or a parameter, or if unrolling brings the two
// together. Safepoints, unrolling and inlining would change that, and the rules are not published, so the
// assembler is asked: a product is fused if rounding it changes the machine code. The answer is then written
// into the PTX.
//
//   mul.f32 %m, %a, %b;  loop { add.f32 %s, %s, %m; }
//     ->   mul.rn.f32 %m, %a, %b;  loop { add.f32 %s, %s, %m; }       if ptxas does not fuse it
//     ->   loop { fma.rn.f32 %s, %a, %b, %s; }                        if it does
#pragma once

#include "rewrite/prepare/call_plan.h"
#include "rewrite/prepare/fusion_oracle.h"

namespace longhaul::rewrite {

// For an extracted kernel in normal form. With no assembler to ask, nothing in doubt is fused.
OrRefusal<void> settle_fusion(ptx::Module& extracted, const CallPlan& plan, FusionOracle& oracle);

// Rounds every product and sum, as `--fmad false` does.
void forbid_fusion(Function& function);

}  // namespace longhaul::rewrite
