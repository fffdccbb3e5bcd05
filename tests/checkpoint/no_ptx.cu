// This is built as a cubin, which has no PTX. The CPU device runs the PTX that the build leaves beside it.
#include <cstdint>

__device__ uint32_t tally[4] = {1, 2, 3, 4};
__device__ uint32_t untouched[2] = {7, 8};
__constant__ uint32_t weight = 3;

extern "C" __global__ void blend(uint32_t* words, const uint32_t* more) {
  const uint32_t x = words[threadIdx.x] * weight + tally[0] + untouched[threadIdx.x % 2] + *more;
  __syncthreads();
  words[threadIdx.x] = x;
  if (threadIdx.x == 0) tally[0] += x;
}

extern "C" __global__ void leak(uint32_t** place) { *place = &tally[1]; }

extern "C" __global__ void await(volatile uint32_t* flag) {
  while (*flag == 0) __nanosleep(500000);
}
