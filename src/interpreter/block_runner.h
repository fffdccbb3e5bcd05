#pragma once

#include <cstdint>
#include <string>

#include "interpreter/context.h"

namespace longhaul::interpreter {

// Readies the context's block, whose index is set, to run from the top. It may hold an earlier block's state.
void start_block(Context& context);

// Gives the warps of the context's block turns until they have cost about `budget`, or all have ended or
// sleep.
void run_block(Context& context, std::uint32_t budget);

// Faults at wherever one of the block's threads now stands.
[[noreturn]] void interrupt_block(Context& context, FaultKind kind, std::string detail);

}  // namespace longhaul::interpreter
