// This pass gives every way out of the kernel a path of its own.
//
// ptxas makes lanes meet again where all paths from a branch join, and ignores a path that only leads to its
// own `exit`. If safepoints and early returns shared their code, lanes would meet nowhere before that code,
// even in a launch that never suspends. Copying the code would multiply the kernel's size, so it moves into
// functions:
//
//   first:   save; goto probe;                  first:   save; call probe; call suspend; exit;
//   second:  save; goto probe;             ->   second:  save; call probe; call suspend; exit;
//   probe:   ...;  goto suspended;
//            if (i >= n) goto finish;                    if (i >= n) { call finish; exit; }
#pragma once

#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/resume/progress.h"

namespace longhaul::rewrite {

// A progress probe that moves into a function is named `__longhaul_gauge...` in the PTX.
//
// The epilogue must be complete. `suspended` is the result of connect_progress_probes().
void make_exits_private(SlicedKernel& kernel, const ProgressProbes& probes, BlockId suspended, bool batched);

}  // namespace longhaul::rewrite
