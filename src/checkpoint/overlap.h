// Under --checkpoint each step ends before the next begins, so work that waits for a later step would never
// end. This file helps to notice such work.
#pragma once

#include <chrono>

#include "base/duration.h"
#include "driver/cuda_api.h"

namespace longhaul::checkpoint {

// Work that gives no sign of what it is doing is suspected after this long.
constexpr Duration kOverlapPatience = std::chrono::seconds(5);

// Waits for the context's callbacks and unsliced kernels. Returns false if they outlast kOverlapPatience.
bool do_waiters_end(CUcontext context);

}  // namespace longhaul::checkpoint
