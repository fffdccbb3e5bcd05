// This pass saves the live registers at each safepoint, and builds the *way back*, by which a resumed thread
// returns to its safepoint.
//
// The way back goes through *waypoints*: the header of each loop around the safepoint, and each branch around
// it that splits warps (meetings.h). A way in from the side would make a loop irreducible, and would keep
// ptxas from making lanes converge again after the branch. A register that a loop never writes is restored
// before that loop, and so stays invariant in it.
//
//   top:    ...                top:    if (resume_word) { restore what `outer` does not write; goto outer; }
//                                      ...
//   outer:  ...                outer:  if (resume_word) { restore the rest; resume_word = 0; goto inner; }
//                        ->            ...
//   inner:  ...                inner:  ...
//           poll;                      if (slice is over) { save; set resume_word; goto suspended; }
//           goto inner;                goto inner;
#pragma once

#include <vector>

#include "rewrite/analysis/liveness.h"
#include "rewrite/convergence/meetings.h"
#include "rewrite/frame/saved_state.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

struct SavedSite {
  std::uint32_t number = 0;          // A resume word names the safepoint by this number.
  std::uint32_t register_words = 0;  // The safepoint saves this many words after the common words.
};

struct Saves {
  SavedState state;              // Its rows have room for the registers of every safepoint.
  std::vector<SavedSite> sites;  // These are in the order of SlicedKernel::sites.
};

// `recomputed` registers are not saved, and `uniform_registers` are restored from the row of the warp's first
// live lane. Each save goes at the start of its Site::suspend.
OrRefusal<Saves> add_saves_and_restores(SlicedKernel& kernel, const SavedState& state,
                                        const Waypoints& waypoints, const RegisterSet& recomputed,
                                        const std::vector<bool>& uniform_registers);

}  // namespace longhaul::rewrite
