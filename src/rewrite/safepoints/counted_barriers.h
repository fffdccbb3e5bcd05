// This pass replaces each barrier that has a thread count by a word in shared memory and a loop that waits on
// it.
//
// A hardware barrier would wait for ever for a suspended warp, and it forgets earlier arrivals when the
// launch ends. In software, the arrivals are saved with the rest of shared memory, and the waiting loop gets
// a poll like any other loop.
//
//   bar.sync 1, 64;    ->    one lane adds 32 to barriers[1], and starts a new round if that makes 64;
//                            while (the round of barriers[1] is still the same) {}
#pragma once

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

void lower_counted_barriers(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
