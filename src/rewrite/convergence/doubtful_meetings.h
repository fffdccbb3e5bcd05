// This check refuses a kernel whose result may depend on a meeting that ptxas is free to make or leave out.
//
// Where it can, the rewrite makes the lanes meet in any case, which is all that an exchange of values needs.
// But `activemask`, and a `shfl` or `vote` with no mask, also show lanes that the original left apart:
//
//   if (a) {                                     while (n-- > 0) atomicAdd(...);
//     do { ... } while (c);                      m = activemask;
//     if (b) goto end;                           printf(...);
//   }
//   m = activemask;
//   end: ...
//
// On the left, some lanes jump past the meeting point. On the right, the call may or may not make the
// original's loop yield (yields.h). Before Volta, and after a loop that may spin through memory, the rewrite
// cannot make lanes meet at all, so all warp-synchronous code is refused there. After a certain spin nothing
// is refused, since the original's lanes run together there only by chance. Nor is a warp-aggregated atomic
// (aggregation.h).
#pragma once

#include "rewrite/ir/contract.h"
#include "rewrite/warps/warp_flow.h"

namespace longhaul::rewrite {

// Call this before any funnel (funnel.h) is made.
OrRefusal<void> check_doubtful_meetings(const SlicedKernel& kernel, const WarpFlow& flow);

}  // namespace longhaul::rewrite
