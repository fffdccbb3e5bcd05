// This pass keeps the meeting points that the way back (resume.h) would hide from ptxas. It adds *decoys*,
// which are branches that no lane takes.
//
// The way back enters a loop at its header and jumps on from there. If that skips the loop's test, ptxas
// takes all the code behind the test for an early return, and lanes do not meet before it. They do meet once
// a second path joins the first there:
//
//   loop:  if (resuming) goto inner;            loop:  if (activemask == 0) { fence; goto after; }
//          if (done) goto after;         ->            if (resuming) goto inner;
//   inner: ...; goto loop;                             if (done) goto after;
//                                               inner: ...; goto loop;
//
// In the copy of the body (tailor.h) no way back joins a loop's exit either, so there every loop with one
// entry gets a decoy.
//
// An early return with a safepoint in it has a second way in, so ptxas may join lanes there, and not where
// the others meet. Such a return gets a decoy that leads to their meeting point.
#pragma once

#include <vector>

#include "rewrite/convergence/meeting_points.h"

namespace longhaul::rewrite {

// The ways back must be in place, since a loop gets no decoy unless they skip its test. `flow` and `meetings`
// are those that add_holds() was given. `copy_of` is the result of copy_body(), or empty.
void add_decoys(SlicedKernel& kernel, const WarpFlow& flow, const std::vector<Meeting>& meetings,
                const std::vector<BlockId>& copy_of);

}  // namespace longhaul::rewrite
