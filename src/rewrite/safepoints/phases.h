// This analysis finds the barriers and collectives that a suspended thread could be missing from.
//
// Block-wide barriers cut a run into *phases*, and all threads of a block are in the same phase. All code
// that may run in one phase is treated as one class, even where warps meet at different barrier instructions.
// So instructions that could pair with each other either all get a guard, or none does.
//
// Barriers at which the lanes of one warp may be apart are listed even if no thread can suspend. ptxas often
// compiles them wrongly, so a change to the code around them could change the result. A guard brings the
// lanes together.
#pragma once

#include <vector>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

struct UnsafeSyncs {
  std::vector<Position> positions;        // The positions ascend.
  bool splits_warps_at_barriers = false;  // Lanes of one warp may meet at different ones of these barriers.
};

// guards.h explains the arguments.
UnsafeSyncs find_unsafe_syncs(const SlicedKernel& kernel, bool whole_warps,
                              const std::vector<bool>& divergent_blocks);

}  // namespace longhaul::rewrite
