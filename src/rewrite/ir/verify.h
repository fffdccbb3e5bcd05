// The verifier checks what must hold of the IR after every pass. The tests run it through the PassHook, so
// that a fault is reported at the pass that made it, and not by ptxas or as a wrong result.
//
// - Every register, label and symbol that an instruction names is declared, and no name is declared twice.
// - Each instruction has the operands that its opcode takes, in registers of the right width
//   (verify_instruction.h).
// - Blocks begin and end as the module's Form says.
//
// It assumes that the original was valid PTX.
#pragma once

#include "base/result.h"
#include "rewrite/ir/pass_output.h"

namespace longhaul::rewrite {

// The error names the pass, the place of the first fault and the rule that it breaks.
Result<void> verify(const PassOutput& output);

}  // namespace longhaul::rewrite
