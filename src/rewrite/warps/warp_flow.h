// WarpFlow gathers what the passes of this folder need to know about how warps move through a kernel.
#pragma once

#include "rewrite/analysis/lane_effects.h"
#include "rewrite/warps/divergence.h"
#include "rewrite/warps/endings.h"

namespace longhaul::rewrite {

// These facts describe the kernel as it was written, so they must be found before its calls are inlined.
struct OriginalTraits {
  ConvergenceNeeds needs;
  bool may_call = false;  // Its machine code may have a call (yields.h).
};

// A WarpFlow is a snapshot. It describes the blocks that the kernel had when it was made.
struct WarpFlow {
  WarpFlow(const SlicedKernel& kernel, const OriginalTraits& traits, bool batched)
      : original(traits), endings(kernel, batched), divergence(find_divergence(kernel, endings)) {}

  OriginalTraits original;
  Endings endings;
  Divergence divergence;
};

}  // namespace longhaul::rewrite
