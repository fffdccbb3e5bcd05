// Replaces barriers that have a thread count by a word in shared memory and a loop that waits on it.
//
// The hardware would wait for ever for a suspended warp, and forgets earlier arrivals when the launch ends.
// In software, arrivals are saved with the rest of shared memory, and the waiting loop gets a poll like any
// other.
#pragma once

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Before loops are polled, in a kernel that will have safepoints.
void lower_counted_barriers(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
