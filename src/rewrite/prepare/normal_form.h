// This pass puts a function into normal form (ir/flow.h), so that other passes can split and reorder blocks
// freely. It makes every fall-through an explicit branch, and moves each guarded call, return or
// synchronising instruction into a block of its own. It then skips blocks that only jump, merges straight
// chains of blocks, and drops unreachable ones.
//
//   A: @%p bar.sync 0;             A:  @%p bra A1;  bra A2;
//      add.u32 %r, %r, 1;    ->    A1: bar.sync 0;  bra A2;
//                                  A2: add.u32 %r, %r, 1;  ret;
#pragma once

#include "ptx/ir.h"

namespace longhaul::rewrite {

// The entry block is left with no predecessor, and the blocks stay in their written order.
void normalise(ptx::Function& function);

// Normalises every function that the module defines.
void normalise_functions(ptx::Module& module);

}  // namespace longhaul::rewrite
