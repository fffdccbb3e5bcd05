// Moves into the kernel every function in which a thread might have to suspend.
#pragma once

#include "rewrite/call_plan.h"
#include "rewrite/refusal.h"

namespace longhaul::rewrite {

// Leaves the kernel, in normal form, and the functions that it still calls.
Verdict<void> inline_calls(ptx::Module& extracted, const CallPlan& plan, std::uint32_t stack_bytes);

}  // namespace longhaul::rewrite
