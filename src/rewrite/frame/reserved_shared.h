// From Ampere on, each block has some shared memory that the driver reserves. Cooperative groups keep the
// barriers of tiles larger than a warp there. It must be saved too, and when they do not use it, it has room
// for the state of counted barriers in a kernel that uses all other shared memory.
//
// The passes treat it as one more shared variable.
#pragma once

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Before loops are polled, in a kernel that will have safepoints.
void name_reserved_shared(SlicedKernel& kernel);

// The name for a small shared variable, which puts it in the reserved memory if there is any and it is free.
std::string name_for_spare_shared(const SlicedKernel& kernel, std::string otherwise);

// After all other passes.
void resolve_reserved_shared(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
