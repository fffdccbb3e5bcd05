// Two changes that suit only some launches, and cost a compilation of their own.
//
// A *fixed block*: under a cap on registers that it can only just meet, ptxas reads %tid again inside loops,
// or spills. Told the block's shape, it needs fewer.
//
// A *fresh copy*: the way back to a guard (resume.h) puts tests and reconvergence points into the loop around
// it. Where most blocks start and finish within one slice, they run a copy of the body that has none.
//
//   top:  if (resume_word) goto the way back; else goto copy of body;
#pragma once

#include <array>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Before any pass adds arithmetic of its own. Not if new constants could change how the kernel rounds.
bool can_fix_block(const SlicedKernel& kernel);
void fix_block(SlicedKernel& kernel, const std::array<std::uint32_t, 3>& block);

// After the guards are placed.
bool can_copy_body(const SlicedKernel& kernel);
// Just before the ways back are added. Sets SlicedKernel::fresh_body.
void copy_body(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
