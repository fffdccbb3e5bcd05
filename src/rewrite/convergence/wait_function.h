// The function in which lanes make a masked wait.
//
// A collective waits for the lanes of its mask, but does not always leave them running together. From sm_90
// on, ptxas emits a plain WARPSYNC, which merges them, only for a collective that is the only one of its form
// in a kernel that calls nothing external. Otherwise it emits WARPSYNC.COLLECTIVE and then a BSYNC, at which
// the lanes may part again. So all masked waits call one function, which waits by a form of vote that
// programs hardly ever use, and which returns only when it sees the lanes together.
//
//   wait(mask):
//     do {
//       vote.uni(mask);
//       present = ballot(mask, true);      // This leaves out the lanes that have exited.
//     } while (any active lane finds a lane of `present` inactive);
//
// The collectives must come before the test, since an active lane may be in this function for another wait.
// The loop's test is a vote so that ptxas knows that the active lanes return together. Otherwise it would put
// another BSYNC behind the call. wait_failure.h says what becomes of a wait that never succeeds.
#pragma once

#include <string>

#include "rewrite/convergence/wait_failure.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Adds the function to the kernel's module, and returns its name. Its one argument is the mask.
std::string add_wait_function(SlicedKernel& kernel, WaitFailure failure);

bool calls_wait_function(const Instruction& call);

}  // namespace longhaul::rewrite
