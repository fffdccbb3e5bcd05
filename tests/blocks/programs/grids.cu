// Shapes of grids, blocks and parameters.
#include "cases.cuh"

__global__ void grid_1d(Recorder recorder) { recorder.record(place()); }
__global__ void grid_2d(Recorder recorder) { recorder.record(place()); }
__global__ void grid_3d(Recorder recorder) { recorder.record(place()); }
__global__ void grid_tall(Recorder recorder) { recorder.record(place()); }
__global__ void grid_of_millions(Recorder recorder) { recorder.record(place()); }
__global__ void partial_warps(Recorder recorder) { recorder.record(place()); }
__global__ void full_blocks(Recorder recorder) { recorder.record(place()); }

void run_shape(void (*kernel)(Recorder), dim3 blocks, dim3 threads) {
  const Grid grid(kernel, blocks, threads);
  kernel<<<blocks, threads>>>(grid.recorder);
  grid.print();
}

__global__ void grid_stride(Recorder recorder, uint32_t count) {
  uint32_t sum = 0;
  for (uint32_t i = thread_index(); i < count; i += gridDim.x * blockDim.x) sum += mix(i);
  recorder.record(sum);
}

constexpr unsigned kSums = 4096;

__global__ void grid_huge(unsigned long long* sums) {
  atomicAdd(&sums[blockIdx.x % kSums], 1ull * blockIdx.y * gridDim.x + blockIdx.x + 1);
}

// The grid has over 2^32 blocks. Their numbers have a known sum, so the case needs no native run.
void run_grid_huge() {
  const dim3 blocks(0x7fffffff, 3);
  const DeviceBuffer<unsigned long long> sums(kSums);
  grid_huge<<<blocks, 1>>>(sums.data());
  CUDA_CHECK(cudaGetLastError());
  uint64_t excess = -(volume(blocks) * ((volume(blocks) + 1) / 2));
  for (const uint64_t sum : sums.to_host()) excess += sum;
  if (excess != 0) std::printf("wrong: the sum of the blocks' numbers is off by %" PRId64 "\n", excess);
}

__device__ Recorder global_recorder;

__global__ void no_parameters() { global_recorder.record(place()); }

void run_no_parameters() {
  const Grid grid(no_parameters);
  CUDA_CHECK(cudaMemcpyToSymbol(global_recorder, &grid.recorder, sizeof(Recorder)));
  no_parameters<<<grid.blocks, grid.threads>>>();
  grid.print();
}

__global__ void odd_parameters(Recorder recorder, char first, double second, short third, char last) {
  recorder.record(mix(place() + first) + static_cast<uint32_t>(second) * third + last);
}

// With a Recorder before it, the parameters take `Bytes` in all.
template <size_t Bytes>
struct Table {
  uint32_t words[(Bytes - sizeof(Recorder)) / sizeof(uint32_t)];
};

template <size_t Bytes>
__global__ void parameters(Recorder recorder, const __grid_constant__ Table<Bytes> table) {
  constexpr size_t kCount = sizeof table / sizeof(uint32_t);
  recorder.record(table.words[place() % kCount] + table.words[kCount - 1]);
}

template <size_t Bytes>
void run_parameters() {
  Table<Bytes> table;
  std::memcpy(&table, random_values<uint32_t>(Bytes, 1).data(), sizeof table);
  run_waves(parameters<Bytes>, table);
}

constexpr unsigned kSharedWords = 100 * 1024 / sizeof(uint32_t);

__global__ void large_shared(Recorder recorder) {
  extern __shared__ uint32_t words[];
  for (unsigned i = threadIdx.x; i < kSharedWords; i += blockDim.x) words[i] = mix(i + blockIdx.x);
  __syncthreads();
  recorder.record(words[place() % kSharedWords] + words[kSharedWords - 1]);
}

void run_large_shared() {
  constexpr size_t kBytes = kSharedWords * sizeof(uint32_t);
  CUDA_CHECK(cudaFuncSetAttribute(large_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  const Grid grid(large_shared, kWaves * wave(large_shared, kThreads, kBytes), kThreads, kBytes);
  large_shared<<<grid.blocks, grid.threads, kBytes>>>(grid.recorder);
  grid.print();
}

// The middle block lasts as long as a whole kernel should.
__global__ void long_block(uint64_t ns) { linger(blockIdx.x == gridDim.x / 2 ? ns : 0); }

void run_long_block(unsigned blocks) {
  long_block<<<blocks, kThreads>>>(kernel_ns);
  CUDA_CHECK(cudaGetLastError());
  CUDA_CHECK(cudaDeviceSynchronize());
}

int main(int argc, char** argv) {
  return run_cases(argc, argv,
                   {{"grid_1d", [] { run_waves(grid_1d); }},
                    {"grid_2d", [] { run_shape(grid_2d, {173, 181}, {16, 16}); }},
                    {"grid_3d", [] { run_shape(grid_3d, {29, 31, 37}, {8, 8, 4}); }},
                    {"grid_tall", [] { run_shape(grid_tall, {1, 2, 65535}, 64); }},
                    {"grid_of_millions", [] { run_shape(grid_of_millions, {1499, 37, 41}, 32); }},
                    {"partial_warps", [] { run_shape(partial_warps, 100003, {3, 5, 5}); }},
                    {"full_blocks", [] { run_shape(full_blocks, 7001, 1024); }},
                    {"grid_stride", [] { run_waves(grid_stride, 50000017u); }},
                    {"grid_huge", run_grid_huge},
                    {"no_parameters", run_no_parameters},
                    {"odd_parameters", [] { run_waves(odd_parameters, 'a', 1e6, short{77}, 'z'); }},
                    {"parameters_4096", run_parameters<4096>},
                    {"parameters_4348", run_parameters<4348>},
                    {"parameters_20000", run_parameters<20000>},
                    {"parameters_32764", run_parameters<32764>},
                    {"large_shared", run_large_shared},
                    {"long_block_alone", [] { run_long_block(1); }},
                    {"long_block_among_many", [] { run_long_block(kWaves * wave(long_block)); }}});
}
