#pragma once

#include "rewrite/sliced_kernel.h"

namespace longhaul::rewrite {

// Cooperative groups keep the barriers of tiles larger than a warp in shared memory that the driver reserves,
// and count on finding them clear. This gives them a variable instead, which is saved like any other and
// leaves nothing half-done behind for the next block. Before loops are polled, in a kernel that will have
// safepoints.
void replace_reserved_shared(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
