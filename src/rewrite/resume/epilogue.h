// This pass adds the code by which threads leave a slice.
//
//   finish:     ret;     ->    finish:     if (!slice is over) ret;
//   suspended:  exit;                      close the counter of work indices; goto last;
//                              suspended:  save the common words; find the block's slot;
//                                          store the resume word; add to the block's progress;
//                              last:       if all threads are gone, save shared memory;
//                                          exit;
//
// Whether it has suspended or finished, a thread exits at once, so that barriers and collectives never wait
// for it. Shared memory must be saved after its last writer has stopped, and that writer may be a thread that
// finishes. So in a kernel with shared memory every thread counts itself out, and the warp that completes the
// count saves the memory if the block has a slot.
//
// Several groups of lanes of one warp can be in this code at once, and the hardware may merge or part them
// wherever paths join. ptxas takes a mask from `activemask` to be the same in all lanes that run together, so
// a collective that used a mask from before a branch could wait for ever. No collective here does that.
#pragma once

#include "rewrite/frame/saved_state.h"

namespace longhaul::rewrite {

// `suspended` is the result of connect_progress_probes().
void add_epilogue(SlicedKernel& kernel, const SavedState& state, BlockId suspended);

}  // namespace longhaul::rewrite
