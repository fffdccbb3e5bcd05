// What the instructions that make lanes wait offer to the others.
#pragma once

#include "interpreter/context.h"
#include "interpreter/decoder.h"

namespace longhaul::interpreter {

// Lanes of the current warp have exited, and others may have been waiting only for them.
void recheck_barriers(Context& context);
void recheck_collectives(Context& context);

// Emits an Op that waits for the lanes in row `members`, then calls `body` once for all of them. The lanes
// may stand at different instructions with the same opcode and modifiers, so `body` must take each lane's
// operands from Context::awaited_op().
void emit_collective(Decoder& decoder, Op op, Handler body, Row members);

// The same for an `.aligned` instruction, at which the whole warp must meet.
void emit_aligned(Decoder& decoder, Op op, Handler body);

}  // namespace longhaul::interpreter
