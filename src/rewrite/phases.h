// Works out which barriers and collectives a suspended thread could be missing from.
//
// Block-wide barriers cut a run into phases, and all threads of a block are in the same phase. Code that may
// run in the same phase is one class, even where warps meet at different barrier instructions, so
// instructions that could pair with each other are always treated alike.
#pragma once

#include <vector>

#include "rewrite/sliced_kernel.h"

namespace longhaul::rewrite {

struct Exposure {
  std::vector<Position> positions;        // Ascending.
  bool splits_warps_at_barriers = false;  // Lanes of one warp may meet at different ones of these barriers.
};

Exposure find_exposed_synchronisation(const SlicedKernel& kernel);

}  // namespace longhaul::rewrite
