// The toolkit's driver header with every version of every call under the name that the driver exports:
// `cuMemAlloc` is the old 32-bit call here, and `cuMemAlloc_v2` today's. Include this instead of <cuda.h>.
#pragma once

#if defined(__cuda_cuda_h__) && !defined(__CUDA_API_VERSION_INTERNAL)
#error "include driver/cuda_api.h before <cuda.h>"
#endif

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <cudaTypedefs.h>

#include "driver/entry_point_list.h"

static_assert(CUDA_VERSION >= 12000, "longhaul builds with the headers of CUDA 12.0 or later");
