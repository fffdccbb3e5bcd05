// Keeps the meeting points that the way back (resume.h) would hide from ptxas, by branches that no lane
// takes.
//
// The way back enters a loop at its header and jumps on from there. If that skips the loop's test, ptxas
// takes all the code behind the test for an early return, and lanes do not meet before it. They do once a
// second path joins the first there:
//
//   loop:  if (resuming) goto inner;            loop:  if (activemask == 0) { fence; goto after; }
//          if (done) goto after;         ->            if (resuming) goto inner;
//   inner: ...; goto loop;                             if (done) goto after;
//                                               inner: ...; goto loop;
//
// In the copy of the body (tailor.h) no way back joins a loop's exit either, so there every loop with one
// entry gets one.
//
// An early return with a safepoint in it has a second way in, so ptxas may join lanes there, and not where
// the others meet. It gets the same kind of branch, to their meeting point.
#pragma once

#include "rewrite/convergence/meeting_points.h"

namespace longhaul::rewrite {

// Fills in SlicedKernel::decoys. Call it before any hold or guard is added.
void plan_decoys(SlicedKernel& kernel, const Endings& endings, const std::vector<Meeting>& meetings);

// Call this once the ways back are added. It leaves out the loops whose tests they do not skip.
void add_decoys(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
