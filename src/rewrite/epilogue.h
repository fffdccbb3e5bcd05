// How threads leave a slice.
//
// Suspended or finished, a thread exits at once, so that barriers and collectives never wait for it. Shared
// memory must be saved after its last writer has stopped, and that may be a thread that finishes. So where
// there is any, every thread counts itself out, and the warp that completes the count saves it if the block
// has a slot.
#pragma once

#include "rewrite/saved_state.h"

namespace longhaul::rewrite {

struct Exits {
  BlockId suspended = 0;  // For a thread that has saved its registers.
  BlockId gone = 0;       // For one that has nothing left to do.
};

// Before the saves are added: empty exits, and in a batched kernel the safepoint between two blocks.
Exits reserve_exits(SlicedKernel& kernel);

void add_epilogue(SlicedKernel& kernel, const SavedState& state, const Exits& exits);

}  // namespace longhaul::rewrite
