// This pass gives each recursion a call stack in a local array, which a suspension saves like any other local
// memory. The functions can then become part of the kernel (inline_calls.h).
//
// Each recursive function takes the offset of its frame as a new first parameter, and returns that offset.
// The frame holds the function's local variables and, during a recursive call, the registers that are live
// across the call. On entry the function traps if its frame does not fit.
//
//                                    st.local [stack + frame], %live;
//   call (%result), f, (%x);    ->   call (%back, %result), f, (frame + size, %x);
//   use %live                        frame = %back - size;  ld.local %live, [stack + frame];
//                                    use %live
#pragma once

#include <vector>

#include "rewrite/prepare/call_plan.h"

namespace longhaul::rewrite {

// Runs the pass on `functions`, which must have been through pass_in_registers(). A call from outside a
// recursion passes offset 0. A thread that overflows `stack_bytes` traps, as it would natively.
void add_software_stacks(const std::vector<Function*>& functions, const CallPlan& plan,
                         std::uint32_t stack_bytes);

}  // namespace longhaul::rewrite
