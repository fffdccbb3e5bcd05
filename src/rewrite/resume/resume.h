// Saves the live registers at each safepoint, and builds the way back to it.
//
// The way back goes through *gates*: the header of each loop around the safepoint, and each branch around it
// that splits warps (meetings.h). A way in from the side would make a loop irreducible, and would keep ptxas
// from making lanes converge again after the branch. A register that a loop never writes is restored before
// that loop, and so stays invariant in it.
//
//   top:      if (resume_word) { restore what `outer` does not write; goto outer; }
//             ...
//   outer:    if (resume_word) { restore the rest; resume_word = 0; goto inner; }
//             ...
//   inner:    ...
//             if (slice is over) { save; resume_word = safepoint and row; goto suspended; }
//             goto inner;
#pragma once

#include "rewrite/analysis/liveness.h"
#include "rewrite/frame/saved_state.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// `recomputed` registers are not saved. Every save comes first in its Site::suspend.
OrRefusal<void> add_saves_and_restores(SlicedKernel& kernel, SavedState& state,
                                       const RegisterSet& recomputed);

}  // namespace longhaul::rewrite
