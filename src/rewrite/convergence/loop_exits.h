// This edit makes lanes meet at every exit of a loop, where it matters and ptxas would choose only one.
//
// Of several exits, ptxas makes lanes wait at the one that it thinks the most important. The code that we add
// can change its mind. So if an instruction that depends on convergence follows one exit before the paths
// join, all lanes leave by one common exit, and part again behind it:
//
//   do {                              do {
//     if (a) goto first;                if (a) { way = 0; break; }
//   } while (b);               ->       way = 1;
//   second: ...                       } while (b);
//                                     if (way == 0) goto first; else goto second;
//
// Before Volta a lane that waits there could block one that spins on it, so a loop that may spin is refused.
// So is a loop with several entries, inside which ptxas follows no rule that we know.
#pragma once

#include <vector>

#include "rewrite/ir/contract.h"
#include "rewrite/warps/warp_flow.h"

namespace longhaul::rewrite {

// Changes the innermost loops that need it, and returns their common exits. Call it again, with a new
// WarpFlow, until it returns none.
OrRefusal<std::vector<BlockId>> join_loop_exits(SlicedKernel& kernel, const WarpFlow& flow);

}  // namespace longhaul::rewrite
