// The start of every launched block: it takes a turn (protocol.h), and either starts or resumes a block of
// the program.
//
// One thread decides, and tells the others through a few words of shared memory. These are borrowed from the
// program, since nothing is in its shared memory yet, and it may use all there is.
#pragma once

#include "rewrite/frame/saved_state.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

void add_prologue(SlicedKernel& kernel, const SavedState& state, Manifest& manifest);

}  // namespace longhaul::rewrite
