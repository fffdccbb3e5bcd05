// Works out which barriers and collectives a suspended thread could be missing from.
//
// Block-wide barriers cut a run into phases, and all threads of a block are in the same phase. Code that may
// run in the same phase is one class, even where warps meet at different barrier instructions, so
// instructions that could pair with each other are always treated alike.
//
// Barriers at which the lanes of one warp may be apart are listed even where nobody can suspend. ptxas often
// gets them wrong, so a change to the code around them could change the result, and a guard brings the lanes
// together.
#pragma once

#include <vector>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

struct Exposure {
  std::vector<Position> positions;        // Ascending.
  bool splits_warps_at_barriers = false;  // Lanes of one warp may meet at different ones of these barriers.
};

inline bool is_unaligned_barrier(const Instruction& instruction) {
  return instruction.opcode == "barrier" && !instruction.has("aligned");
}

Exposure find_exposed_synchronisation(const SlicedKernel& kernel);

}  // namespace longhaul::rewrite
