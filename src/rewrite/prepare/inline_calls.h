// Moves into the kernel every function in which a thread might have to suspend.
#pragma once

#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/contract.h"
#include "rewrite/prepare/call_plan.h"

namespace longhaul::rewrite {

// A subroutine (call_plan.h) runs lanes together that came from different calls, and it returns through a
// switch, behind which ptxas does not make them meet. So each call into a recursion gets a copy of its own.
// The kernel is refused if it needs convergence (lane_effects.h) inside a subroutine, or shares one among
// calls.
//
// Leaves the kernel, in normal form, and the functions that it still calls.
OrRefusal<void> inline_calls(ptx::Module& extracted, const CallPlan& plan, std::uint32_t stack_bytes,
                             const ConvergenceNeeds& needs);

}  // namespace longhaul::rewrite
