// Gives recursive functions a stack in a local array, which a suspension saves like any other.
//
// Each takes the offset of its frame as a further parameter, and returns it. The frame holds the function's
// local variables and, during a recursive call, the registers that are needed after it:
//
//   st.local [stack + frame], %live;
//   call (%back, %result), f, (frame + size, %argument);
//   frame = %back - size;  ld.local %live, [stack + frame];
#pragma once

#include <vector>

#include "rewrite/prepare/call_plan.h"

namespace longhaul::rewrite {

// For `functions` that have been through pass_in_registers(). Callers outside a cycle are changed to start
// its stack. A thread that overflows `stack_bytes` traps, as it would natively.
void add_software_stacks(const std::vector<Function*>& functions, const CallPlan& plan,
                         std::uint32_t stack_bytes);

}  // namespace longhaul::rewrite
