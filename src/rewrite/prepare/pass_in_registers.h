// Replaces `.param` space, which cannot outlast a call sequence or be inlined, by 32-bit registers.
//
//   st.param.b64 [param0], %rd1;            mov.b64 {%w0, %w1}, %rd1;
//   call (retval0), f, (param0);     ->     call (%w2), f, (%w0, %w1);
//   ld.param.f32 %f1, [retval0];            mov.b32 %f1, %w2;
//
// Afterwards a device function's parameters are word registers, and each `ret` lists its result words as
// operands. A call that stays a call gets parameter variables of its own, right beside it. An indirect call
// becomes a chain of comparisons and direct calls.
#pragma once

#include <string>
#include <unordered_map>

#include "rewrite/ir/contract.h"
#include "rewrite/prepare/call_plan.h"

namespace longhaul::rewrite {

// As they were written.
using Signatures = std::unordered_map<std::string, ptx::Signature>;

// Whether the instruction loads from one of the variables that this pass gives to calls.
bool reads_call_result(const Instruction& instruction);

// `serial` numbers the variables that it makes, across functions.
OrRefusal<void> pass_in_registers(Function& function, const Signatures& signatures, const CallPlan& plan,
                                  std::uint32_t& serial);

}  // namespace longhaul::rewrite
