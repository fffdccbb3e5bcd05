// This analysis finds the loops in which ptxas lets the rest of the warp go on.
//
// From Volta on, ptxas puts a YIELD into a loop that might wait for another lane. At each trip it releases
// the lanes that wait at a meeting point. A loop *spins* if one of its exits depends on an atomic or a
// volatile load inside it, and such a loop yields in the original too.
//
// In a rewritten kernel, every other loop with such an instruction yields as well. ptxas looks at the exits
// only for sm_90, and only until a kernel has a call, and a poll is an exit. masked_waits.h makes the lanes
// wait anyway.
//
//   while (atomicCAS(lock, 0, 1) != 0) {}                      spins
//   for (i = 0; i < n; ++i) out[atomicAdd(count, 1)] = i;      yields needlessly
#pragma once

#include <vector>

#include "rewrite/warps/endings.h"

namespace longhaul::rewrite {

// Returns true if the machine code of the function may have a call. Exact square roots make one, and so
// does exact division, except of 32-bit integers.
bool may_call(const Function& function);

// Each vector marks the headers of loops.
struct Yields {
  Yields(const SlicedKernel& kernel, const Endings& endings);

  std::vector<bool> spins;
  // An exit of these spins depends on other threads only through a plain load. Their originals yield for
  // sm_75 and sm_86, but not for sm_90.
  std::vector<bool> spins_only_through_memory;
  std::vector<bool> yields_needlessly;
};

}  // namespace longhaul::rewrite
