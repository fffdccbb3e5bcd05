// The features of sm_90a that the rewriter of PTX refuses.
#include <cooperative_groups.h>
#include <cudaTypedefs.h>

#include "cases.cuh"

// Returns a value from the shared memory of the next block in the cluster.
__device__ uint32_t from_next_block(uint32_t own) {
  __shared__ uint32_t values[kThreads];
  const auto cluster = cooperative_groups::this_cluster();
  values[threadIdx.x] = own;
  cluster.sync();
  const unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
  const uint32_t value = cluster.map_shared_rank(values, next)[threadIdx.x];
  cluster.sync();
  return value;
}

__global__ void __cluster_dims__(2, 2, 1) clusters_fixed(Recorder recorder) {
  recorder.record(from_next_block(place()));
}

// The kernel reads %clusterid and %nclusterid.
__global__ void clusters_counted(Recorder recorder) {
  const dim3 index = __clusterIdx(), count = __clusterGridDimInClusters();
  const uint32_t cluster = mix(mix(index.x) + index.y) + index.z;
  recorder.record(from_next_block(place() + mix(cluster + mix(mix(count.x) + count.y) + count.z)));
}

// The kernel knows nothing of the clusters that its launch asks for.
__global__ void clusters_unused(Recorder recorder) { recorder.record(place()); }

void run_clusters(void (*kernel)(Recorder), dim3 blocks, dim3 cluster) {
  const Grid grid(kernel, blocks, kThreads);
  cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  const cudaLaunchConfig_t config{blocks, kThreads, 0, nullptr, &attribute, 1};
  CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, grid.recorder));
  grid.print();
}

void run_clusters_fixed() {
  // The occupancy is that of a like kernel, whose launch needs no cluster.
  const Grid grid(clusters_counted, {174, 182}, kThreads);
  clusters_fixed<<<grid.blocks, grid.threads>>>(grid.recorder);
  grid.print();
}

__device__ uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void initialise(uint64_t* barrier, uint32_t arrivals) {
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
                 : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
  }
  __syncthreads();
}

// Waits for the barrier's first phase, for at most 5 s.
__device__ void wait_for(uint64_t* barrier) {
  uint32_t done = 0;
  for (const uint64_t start = now_ns(); !done && now_ns() - start < 5'000'000'000;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(shared_address(barrier))
                 : "memory");
  }
}

__global__ void mbarrier(Recorder recorder) {
  __shared__ uint64_t barrier;
  __shared__ uint32_t values[kThreads];
  initialise(&barrier, kThreads);
  values[threadIdx.x] = place();
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(&barrier)) : "memory");
  wait_for(&barrier);
  recorder.record(values[kThreads - 1 - threadIdx.x] * threadIdx.x);
}

constexpr unsigned kTile = 16, kSide = 1024;
static_assert(kTile * kTile == kThreads);

__global__ void tensor_copy(Recorder recorder, const __grid_constant__ CUtensorMap map) {
  __shared__ uint64_t barrier;
  __shared__ alignas(128) uint32_t tile[kThreads];
  initialise(&barrier, 1);
  if (threadIdx.x == 0) {
    constexpr unsigned kTiles = kSide / kTile;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
                 "n"(kThreads * 4)
                 : "memory");
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(tile)),
        "l"(&map), "r"(blockIdx.x % kTiles * kTile), "r"(blockIdx.x / kTiles % kTiles * kTile),
        "r"(shared_address(&barrier))
        : "memory");
  }
  wait_for(&barrier);
  recorder.record(tile[threadIdx.x] * place());
}

void run_tensor_copy() {
  void* encode = nullptr;
  CUDA_CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault));
  const DeviceBuffer<uint32_t> matrix(random_values<uint32_t>(kSide * kSide, 1));
  const cuuint64_t sides[] = {kSide, kSide}, row_bytes[] = {kSide * sizeof(uint32_t)};
  const cuuint32_t tile[] = {kTile, kTile}, steps[] = {1, 1};
  CUtensorMap map;
  const CUresult result = reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(encode)(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, matrix.data(), sides, row_bytes, tile, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  CUDA_CHECK(static_cast<cudaError_t>(result));
  const Grid grid(tensor_copy);
  tensor_copy<<<grid.blocks, grid.threads>>>(grid.recorder, map);
  grid.print();
}

// Each warpgroup multiplies a 64 by 32 matrix of bytes with a 32 by 8 one. Both lie in one array.
__global__ void wgmma(Recorder recorder) {
  __shared__ alignas(128) uint32_t matrices[4 * kThreads];
  for (unsigned i = 0; i < 4; ++i) matrices[i * kThreads + threadIdx.x] = mix(place() + i);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  // A descriptor holds an address and the two distances between core matrices, in units of 16 bytes.
  const auto describe = [](const uint32_t* matrix) {
    return uint64_t{shared_address(matrix) / 16 % 0x4000} | uint64_t{128 / 16} << 16 |
           uint64_t{256 / 16} << 32;
  };
  uint32_t d[4] = {};
  asm volatile(
      "{ .reg .pred p; setp.eq.u32 p, 1, 1; wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {%0, %1, %2, %3}, %4, %5, p;"
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "l"(describe(matrices)), "l"(describe(matrices + 2 * kThreads))
      : "memory");
  recorder.record(mix(mix(mix(d[0]) + d[1]) + d[2]) + d[3]);
}

int main(int argc, char** argv) {
  return run_cases(argc, argv,
                   {{"clusters_fixed", run_clusters_fixed},
                    {"clusters_counted", [] { run_clusters(clusters_counted, {30, 34, 38}, {2, 2, 2}); }},
                    {"clusters_unused", [] { run_clusters(clusters_unused, 3 * 10007, 3); }},
                    {"mbarrier", [] { run_waves(mbarrier); }},
                    {"tensor_copy", run_tensor_copy},
                    {"wgmma", [] { run_waves(wgmma); }}});
}
