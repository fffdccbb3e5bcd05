// In a batched kernel, one launched block runs several of the program's blocks, one after the other. This
// pass adds the safepoint between two of them. The epilogue later adds the code that leads to it:
//
//   finish:  ret;    ->    finish:  if (--blocks_left == 0) ret;
//                                   step blockIdx on by one wave;
//                                   if (slice is over) suspend, to resume at body;
//                                   goto top;
#pragma once

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// This must be the last safepoint that is added.
void add_batch_safepoint(SlicedKernel& kernel);

// Ends the builder's block with the code above, but jumps to `done` after the last block of the batch.
void advance_in_batch(const SlicedKernel& kernel, Builder& build, bool whole_warps, BlockId done);

}  // namespace longhaul::rewrite
