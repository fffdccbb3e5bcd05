#pragma once

#include "base/result.h"

namespace longhaul::driver {

// Fails, with the cause, when there is plainly no GPU to use. It skips cuInit, which can take a second,
// unless something looks amiss, so success is no promise.
Result<void> check_gpu_available();

}  // namespace longhaul::driver
