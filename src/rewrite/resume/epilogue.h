// How threads leave a slice.
//
// Suspended or finished, a thread exits at once, so that barriers and collectives never wait for it. Shared
// memory must be saved after its last writer has stopped, and that may be a thread that finishes. So where
// there is any, every thread counts itself out, and the warp that completes the count saves it if the block
// has a slot.
//
// Several groups of one warp can be in this code at once, and the hardware may merge or part them wherever
// paths join. ptxas takes a mask from `activemask` to be the same in all lanes that run together, so a
// collective that used one from before a branch could wait for ever. No collective here does.
#pragma once

#include "rewrite/frame/saved_state.h"

namespace longhaul::rewrite {

// Before the saves are added. Returns the block for a thread that has saved its registers, empty so far. In a
// batched kernel it also adds the safepoint between two blocks.
BlockId reserve_exit(SlicedKernel& kernel);

void add_epilogue(SlicedKernel& kernel, const SavedState& state, BlockId suspended);

}  // namespace longhaul::rewrite
