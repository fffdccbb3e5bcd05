// This pass moves into the kernel every function that the call plan (call_plan.h) does not leave as a call,
// because a thread can suspend only in the kernel's own body. It first runs pass_in_registers.h and
// software_stack.h on those functions.
//
// An inlined function is copied to each call site. A *subroutine* has one copy for several sites. Each site
// passes its own number, and the copy returns by switching on that number:
//
//   call f;  A              site = 0;  bra f;   back0: A
//   call f;  B       ->     site = 1;  bra f;   back1: B
//                           f: body of f;  switch (site) { 0: bra back0;  1: bra back1; }
//
// A subroutine runs together lanes that came from different calls, and ptxas does not reconverge lanes after
// the switch. So each call into a recursion from outside gets its own copy of the recursion, up to a limit on
// size.
#pragma once

#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/contract.h"
#include "rewrite/prepare/call_plan.h"

namespace longhaul::rewrite {

// Runs the pass. `extracted` is left with the kernel, in normal form, and the functions that it still calls.
// The kernel is refused if it grows too large, if it needs convergence (lane_effects.h) inside a subroutine,
// or if it needs convergence anywhere and outside calls share a subroutine.
OrRefusal<void> inline_calls(ptx::Module& extracted, const CallPlan& plan, std::uint32_t stack_bytes,
                             const ConvergenceNeeds& needs);

}  // namespace longhaul::rewrite
