// What the programs share. Each is run as `PROGRAM MICROSECONDS CASE...`, and prints `end CASE` after a
// case's output. The blocks of a kernel linger so that it lasts about MICROSECONDS, which does not change the
// output.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "workload.cuh"

constexpr unsigned kWaves = 24;
constexpr unsigned kThreads = 256;

inline uint64_t kernel_ns = 0;

__device__ inline uint64_t now_ns() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ inline void linger(uint64_t ns) {
  for (const uint64_t start = now_ns(); now_ns() - start < ns;) {
  }
}

__device__ inline uint32_t block_number() {
  return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

__device__ inline uint32_t thread_number() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// Returns a hash of all that the thread knows about its place in the grid.
__device__ inline uint32_t place() {
  const uint32_t block = mix(mix(mix(blockIdx.x) + blockIdx.y) + blockIdx.z);
  const uint32_t grid = mix(mix(mix(gridDim.x) + gridDim.y) + gridDim.z);
  return mix(block + thread_number()) + mix(grid + blockDim.x + 3 * blockDim.y + 7 * blockDim.z);
}

inline size_t volume(dim3 size) { return size_t{size.x} * size.y * size.z; }

// Returns how many blocks of the kernel the GPU runs at once.
template <class Kernel>
unsigned wave(Kernel kernel, dim3 block = kThreads, size_t shared_bytes = 0) {
  int multiprocessors = 0, blocks = 0;
  CUDA_CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, volume(block), shared_bytes));
  return multiprocessors * blocks;
}

struct BlockRecord {
  uint32_t threads;
  uint32_t sum;
};

// Every thread of a kernel calls record() once, so that a block that ran twice or never shows.
struct Recorder {
  BlockRecord* records;
  uint64_t block_ns;

  __device__ void record(uint32_t value) const {
    linger(block_ns);
    atomicAdd(&records[block_number()].threads, 1);
    atomicAdd(&records[block_number()].sum, value);
  }
};

// A launch's shape, and the records of its blocks.
struct Grid {
  template <class Kernel>
  Grid(Kernel kernel, dim3 blocks, dim3 threads, size_t shared_bytes = 0)
      : blocks(blocks),
        threads(threads),
        records(volume(blocks)),
        recorder{records.data(), kernel_ns * wave(kernel, threads, shared_bytes) / volume(blocks)} {}

  // The grid has many waves, and the last is not full.
  template <class Kernel>
  explicit Grid(Kernel kernel) : Grid(kernel, kWaves * wave(kernel) + 5, kThreads) {}

  void print(unsigned launches = 1) const {
    CUDA_CHECK(cudaGetLastError());
    CUDA_CHECK(cudaDeviceSynchronize());
    const std::vector<BlockRecord> host = records.to_host();
    const size_t expected = launches * volume(threads);
    const auto is_wrong = [&](BlockRecord record) { return record.threads != expected; };
    const auto first = std::find_if(host.begin(), host.end(), is_wrong);
    if (first != host.end()) {
      std::printf("wrong: %td of %zu blocks; block %td counted %u threads, not %zu\n",
                  std::count_if(first, host.end(), is_wrong), host.size(), first - host.begin(),
                  first->threads, expected);
    }
    print_digest("blocks", digest(host.data(), records.bytes()));
  }

  dim3 blocks, threads;
  DeviceBuffer<BlockRecord> records;
  Recorder recorder;
};

// Runs the kernel once over many waves, and prints what its blocks recorded.
template <class Kernel, class... Arguments>
void run_waves(Kernel kernel, Arguments... arguments) {
  const Grid grid(kernel);
  kernel<<<grid.blocks, grid.threads>>>(grid.recorder, arguments...);
  grid.print();
}

inline int run_cases(int argc, char** argv, std::initializer_list<std::pair<std::string, void (*)()>> cases) {
  if (argc < 3) {
    std::fprintf(stderr, "usage: %s MICROSECONDS CASE...\n", argv[0]);
    return 2;
  }
  kernel_ns = std::strtoull(argv[1], nullptr, 10) * 1000;
  for (char** name = argv + 2; *name; ++name) {
    const auto found = std::find_if(cases.begin(), cases.end(), [&](auto& c) { return c.first == *name; });
    if (found == cases.end()) {
      std::fprintf(stderr, "there is no case '%s'\n", *name);
      return 2;
    }
    found->second();
    std::printf("end %s\n", *name);
    std::fflush(stdout);
  }
  return 0;
}
