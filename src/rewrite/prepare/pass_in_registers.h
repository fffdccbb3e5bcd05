// This pass moves the arguments and results of calls from `.param` variables to 32-bit registers, called
// *words*. A `.param` variable cannot outlast its call sequence, so it could be neither inlined nor saved.
//
//   st.param.b64 [param0], %rd1;            mov.b64 {%w0, %w1}, %rd1;
//   call (retval0), f, (param0);     ->     call (%w2), f, (%w0, %w1);
//   ld.param.f32 %f1, [retval0];            mov.b32 %f1, %w2;
//
// Afterwards a device function's parameters are words, and each `ret` lists the words of its result as
// operands. A call that will not be inlined gets new `.param` variables, which are written just before it and
// read just after it. An indirect call becomes a chain of pointer comparisons and direct calls.
#pragma once

#include <string>
#include <unordered_map>

#include "rewrite/ir/contract.h"
#include "rewrite/prepare/call_plan.h"

namespace longhaul::rewrite {

// Signatures maps each function's name to the signature that it had before this pass.
using Signatures = std::unordered_map<std::string, ptx::Signature>;

// Returns true if the instruction loads a call's result from one of the `.param` variables that this pass
// makes.
bool reads_call_result(const Instruction& instruction);

// Runs the pass on one function. `serial` numbers the new variables, so pass the same counter for every
// function of a module.
OrRefusal<void> pass_in_registers(Function& function, const Signatures& signatures, const CallPlan& plan,
                                  std::uint32_t& serial);

}  // namespace longhaul::rewrite
