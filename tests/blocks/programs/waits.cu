// Kernels whose blocks depend on each other.
#include <cooperative_groups.h>

#include "cases.cuh"

__device__ uint32_t gave_up;

// Returns the word once it is not 0. After one wait of 5 s, all waits end at once.
__device__ uint32_t wait_for(const volatile uint32_t& word) {
  volatile uint32_t& stop = gave_up;
  for (const uint64_t start = now_ns(); word == 0 && stop == 0;) {
    if (now_ns() - start > 5'000'000'000) stop = blockIdx.x + 1;
  }
  return word;
}

// The kernel gets a word for each block, and one more.
void run_with_words(void (*kernel)(Recorder, uint32_t*)) {
  const Grid grid(kernel);
  const DeviceBuffer<uint32_t> words(grid.blocks.x + 1);
  kernel<<<grid.blocks, grid.threads>>>(grid.recorder, words.data());
  grid.print();
  print_digest("words", digest(words));
  uint32_t block = 0;
  CUDA_CHECK(cudaMemcpyFromSymbol(&block, gave_up, sizeof block));
  if (block != 0) std::printf("wrong: block %u of %u would have waited forever\n", block - 1, grid.blocks.x);
}

// The block that ends last adds up what all the others left.
__global__ void last_block(Recorder recorder, uint32_t* words) {
  __shared__ bool is_last;
  recorder.record(place());
  if (threadIdx.x == 0) {
    words[blockIdx.x] = place();
    __threadfence();
    is_last = atomicAdd(&words[gridDim.x], 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  uint32_t sum = 0;
  for (unsigned i = threadIdx.x; i < gridDim.x; i += blockDim.x) sum += __ldcg(&words[i]);
  atomicAdd(&words[gridDim.x], sum);
}

__global__ void earlier_neighbour(Recorder recorder, uint32_t* words) {
  if (threadIdx.x == 0) atomicExch(&words[blockIdx.x], place() | 1);
  recorder.record(threadIdx.x == 0 && blockIdx.x > 0 ? wait_for(words[blockIdx.x - 1]) : 0);
}

// Each block waits until the next has started, so the last block of any slice waits for the next slice.
__global__ void later_neighbour(Recorder recorder, uint32_t* words) {
  if (threadIdx.x == 0) atomicExch(&words[blockIdx.x], place() | 1);
  recorder.record(threadIdx.x == 0 && blockIdx.x + 1 < gridDim.x ? wait_for(words[blockIdx.x + 1]) : 0);
}

// One wave of blocks takes tiles from a counter.
__global__ void persistent(uint32_t* next_tile, uint32_t* tiles, uint64_t tile_ns) {
  for (uint32_t tile; (tile = atomicAdd(next_tile, 1)) < kWaves * gridDim.x;) {
    linger(tile_ns);
    tiles[tile] += mix(tile);
  }
}

void run_persistent() {
  const unsigned blocks = wave(persistent, 1);
  const DeviceBuffer<uint32_t> next_tile(1), tiles(kWaves * blocks);
  persistent<<<blocks, 1>>>(next_tile.data(), tiles.data(), kernel_ns / kWaves);
  print_digest("tiles", digest(tiles));
}

__global__ void cooperative(Recorder recorder, uint32_t* words) {
  if (threadIdx.x == 0) words[blockIdx.x] = place();
  cooperative_groups::this_grid().sync();
  recorder.record(words[gridDim.x - 1 - blockIdx.x]);
}

void run_cooperative() {
  Grid grid(cooperative, wave(cooperative), kThreads);
  const DeviceBuffer<uint32_t> words(grid.blocks.x);
  uint32_t* address = words.data();
  void* arguments[] = {&grid.recorder, &address};
  CUDA_CHECK(cudaLaunchCooperativeKernel(cooperative, grid.blocks, grid.threads, arguments));
  grid.print();
}

int main(int argc, char** argv) {
  return run_cases(argc, argv,
                   {{"last_block", [] { run_with_words(last_block); }},
                    {"earlier_neighbour", [] { run_with_words(earlier_neighbour); }},
                    {"later_neighbour", [] { run_with_words(later_neighbour); }},
                    {"persistent", run_persistent},
                    {"cooperative", run_cooperative}});
}
