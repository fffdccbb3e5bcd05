// The one kernel that is built in every way. It includes no header of CUDA, so that NVRTC and clang can
// compile it too, and a host compiler sees only the part that churn_check.h needs.
#pragma once

#if defined(__clang__) && defined(__CUDA__) && !defined(__global__)
#include <__clang_cuda_builtin_vars.h>
#define __global__ __attribute__((global))
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __ballot_sync __nvvm_vote_ballot_sync
#define __shfl_xor_sync(mask, value, lanes) __nvvm_shfl_sync_bfly_i32(mask, value, lanes, 31)
#endif

#ifdef __CUDA_ARCH__
#define CHURN_FUNCTION __host__ __device__ __attribute__((noinline))
#else
#define CHURN_FUNCTION inline
#endif

constexpr unsigned kChurnThreads = 64;

// Lanes loop for different times, in a call, over an array in local memory.
CHURN_FUNCTION unsigned wander(unsigned x) {
  unsigned cells[4] = {x, ~x, x >> 7, x * 9};
  for (unsigned steps = 1 + x % 5; steps > 0; --steps) x = cells[x >> 30] += x * 0x6b43a9b5U + steps;
  return x ^ cells[1];
}

#if defined(__CUDACC__) || defined(__CUDA__)
extern "C" __global__ void churn(unsigned* words, float* reals, unsigned* architecture, int rounds) {
#ifdef __CUDA_ARCH__
  __shared__ unsigned slots[kChurnThreads];
  const unsigned me = threadIdx.x, index = blockIdx.x * kChurnThreads + me;
  unsigned x = index * 0x9e3779b9U;
  float real = 1, tiny = 0;
  for (int round = 0; round < rounds; ++round) {  // The main loop.
    slots[me] = wander(x);
    __syncthreads();
    x += slots[kChurnThreads - 1 - me];
    __syncthreads();
#if __CUDA_ARCH__ < 700
    x += __shfl_xor(x, 5) ^ __ballot(x >> 31);
#else
    x += __shfl_xor_sync(~0U, x, 5) ^ __ballot_sync(~0U, x >> 31);
#endif
    // --fmad=false changes the first, and --use_fast_math flushes the second to zero.
    real = real * 0.9371F + static_cast<float>(x >> 20);
    tiny += static_cast<float>(x >> 31) * 1e-42F;
  }
  words[index] = x;
  reals[2 * index] = real;
  reals[2 * index + 1] = tiny;
  *architecture = __CUDA_ARCH__;
#endif
}
#endif
