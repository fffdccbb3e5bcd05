// This pass adds the start of every launched block. The block takes a work index (protocol.h), and then
// either starts or resumes a block of the program.
//
//   entry:  goto top;    ->    entry:  if (thread == 0) { take a work index; tell the others; }
//                                      __syncthreads();
//                                      if (there is no work) return;
//                                      if (resuming) restore shared memory and the common words;
//                                      goto top;
//
// One thread decides, and tells the others through a few words of shared memory. These words are borrowed
// from the program, which has put nothing there yet, and which may use all the shared memory there is.
#pragma once

#include "rewrite/frame/saved_state.h"
#include "rewrite/safepoints/guards.h"

namespace longhaul::rewrite {

// Returns the bytes of dynamic shared memory that every launch needs, which is 0 if the program has a shared
// variable to borrow.
std::uint32_t add_prologue(SlicedKernel& kernel, const SavedState& state, Guards guards);

}  // namespace longhaul::rewrite
