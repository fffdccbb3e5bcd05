// These are the verifier's rules for a single instruction (verify.h).
#pragma once

#include "base/result.h"
#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {

// Checks that the instruction's registers and labels exist in `function`.
Result<void> verify_references(const Function& function, const Instruction& instruction);

// Checks that the instruction is known and that its result can be written. For loads, stores, moves,
// comparisons, branches and common arithmetic, it also checks the number and the types of the operands.
// verify_references() must have passed.
Result<void> verify_operands(const Function& function, const Instruction& instruction);

}  // namespace longhaul::rewrite
