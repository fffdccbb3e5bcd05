// These two passes suit only some launches, and so cost a compilation of their own.
//
// fix_block tells ptxas the block's shape. Under a cap on registers that it can only just meet, ptxas reads
// %tid again inside loops, or spills. It needs fewer registers if it knows the shape.
//
//   .entry k(...)    ->    .entry k(...) .reqntid 256, 1, 1
//
// copy_body makes a *fresh copy* of the body. The way back to a guard (resume.h) puts tests and reconvergence
// points into the loop around it. Where most blocks start and finish within one slice, they run the copy,
// which has no way back.
//
//   top:  goto body;    ->    top:  if (resume_word) take the way back into body; else goto copy of body;
#pragma once

#include <array>
#include <vector>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Returns false if the kernel has launch bounds, or if new constants could change how it rounds. Call it
// before any pass adds arithmetic of its own.
bool can_fix_block(const SlicedKernel& kernel);
void fix_block(SlicedKernel& kernel, const std::array<std::uint32_t, 3>& block);

// Returns true if a loop holds a guarded collective, and the kernel is short enough and calls none of the
// program's functions.
bool can_copy_body(const SlicedKernel& kernel);
// Sets SlicedKernel::fresh_body, and returns the copy of each block, or kNone for a block that has none.
std::vector<BlockId> copy_body(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
