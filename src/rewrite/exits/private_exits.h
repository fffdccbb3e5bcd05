// Gives every way out of the kernel a path of its own.
//
// ptxas makes lanes meet again where all paths from a branch join, and ignores a path that only leads to its
// own `exit`. If safepoints and early returns shared their code, lanes would meet nowhere before that code,
// even in a launch that never suspends. Copying it would multiply the kernel's size, so it moves into
// functions:
//
//   first:   save; goto gauge;                  first:   save; call gauge; call suspend; exit;
//   second:  save; goto gauge;             ->   second:  save; call gauge; call suspend; exit;
//   gauge:   ...;  goto suspended;
//            if (i >= n) goto finish;                    if (i >= n) { call finish; exit; }
#pragma once

#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/resume/progress.h"

namespace longhaul::rewrite {

// Call this last. `suspended` is the block from reserve_exit().
void make_exits_private(SlicedKernel& kernel, const ProgressProbes& gauges, BlockId suspended);

}  // namespace longhaul::rewrite
