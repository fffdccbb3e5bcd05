// Kernels that cannot be sliced, beside one that can. They are only inspected.
#include <cuda_awbarrier_primitives.h>

extern "C" {

__global__ void plain(unsigned* value, int rounds) {
  for (int round = 0; round < rounds; ++round) atomicAdd(value, round);
}

__global__ __cluster_dims__(2, 1, 1) void cluster_size(unsigned* value, int rounds) {
  for (int round = 0; round < rounds; ++round) atomicAdd(value, round);
}

__global__ void cluster_barrier(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }
}

__global__ void memory_barrier(unsigned* value, int rounds) {
  __shared__ __mbarrier_t barrier;
  if (threadIdx.x == 0) __mbarrier_init(&barrier, blockDim.x);
  __syncthreads();
  for (int round = 0; round < rounds; ++round) {
    atomicAdd(value, __mbarrier_test_wait(&barrier, __mbarrier_arrive(&barrier)));
  }
}

__global__ void warpgroup_product(float4* sums, unsigned long long a, unsigned long long b, int rounds) {
  float4 d = sums[threadIdx.x];
  for (int round = 0; round < rounds; ++round) {
    asm volatile(
        "wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
        "wgmma.commit_group.sync.aligned;"
        "wgmma.wait_group.sync.aligned 0;"
        : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
        : "l"(a), "l"(b));
  }
  sums[threadIdx.x] = d;
}

__global__ void parent(unsigned* value, int rounds) {
  for (int round = 0; round < rounds; ++round) plain<<<1, 32>>>(value, round);
}
}
