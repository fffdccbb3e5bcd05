// The calls of cudaProfiler.h, which PyCUDA is linked to. They are not among the entry points, because a
// toolkit may lack that header.
#include "base/portable.h"
#include "driver/cuda_api.h"

// With no profiler attached these do nothing on a GPU either.
// NOLINTBEGIN(readability-identifier-naming)
LONGHAUL_EXPORTED CUresult cuProfilerStart() { return CUDA_SUCCESS; }
LONGHAUL_EXPORTED CUresult cuProfilerStop() { return CUDA_SUCCESS; }

// NVIDIA has withdrawn this call.
LONGHAUL_EXPORTED CUresult cuProfilerInitialize(const char* /*settings*/, const char* /*output*/,
                                                int /*mode*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
// NOLINTEND(readability-identifier-naming)
