// One kernel for each hazard that slicing must survive. The host repeats the work of each kernel's last
// block. With the argument `fail`, one thread's assertion fails halfway through its loop.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline_primitives.h>

#include <cassert>
#include <numeric>

#include "workload.cuh"

namespace cg = cooperative_groups;
using Words = std::vector<uint32_t>;

// Recursion, with loops at every depth and pointers into callers' frames.
__host__ __device__ __noinline__ uint32_t descend(uint32_t* above, uint32_t depth, int rounds) {
  uint32_t frame[4] = {above[0], above[1], above[2] + depth, above[3]};
  for (int round = 0; round < rounds; ++round) frame[round % 4] += mix(above[frame[0] % 4]++);
  if (depth > 0) frame[1] ^= descend(frame, depth - 1, rounds);
  if (depth > 1) frame[2] += descend(above, depth - 2, rounds);
  return mix(frame[0] + frame[1]) ^ frame[2] ^ frame[3];
}

__host__ __device__ uint32_t descend_from(uint32_t x, int rounds) {
  uint32_t root[4] = {x, ~x, x * 3, x >> 3};
  const uint32_t result = descend(root, x % 4, rounds);
  return result + root[x % 3];
}

__global__ void recursion(uint32_t* values, int rounds) {
  values[thread_index()] = descend_from(values[thread_index()], rounds);
}

__host__ __device__ uint32_t stir_on_heap(uint32_t x, int rounds) {
  const uint32_t size = 2 + x % 7;
  auto* cells = static_cast<uint32_t*>(malloc(size * sizeof x));
  if (cells == nullptr) return 0;
  for (uint32_t i = 0; i < size; ++i) cells[i] = i;
  for (int round = 0; round < rounds; ++round) x = cells[x % size] += mix(x);
  free(cells);
  return x;
}

__global__ void heap(uint32_t* values, int rounds) {
  values[thread_index()] = stir_on_heap(stir_on_heap(values[thread_index()], rounds), rounds);
}

uint32_t mix_rounds(uint32_t x, int rounds) {
  for (int round = 0; round < rounds; ++round) x = mix(x);
  return x;
}

__global__ void print_and_assert(uint32_t* values, int rounds, int failing_round) {
  uint32_t x = values[thread_index()];
  for (int round = 0; round < rounds; ++round) {
    x = mix(x);
    assert(round != failing_round || thread_index() != 5);
    if (thread_index() == 5 && (round == 0 || round == rounds / 2 || round == rounds - 1)) {
      printf("%s %d of %d: %08x %.2f\n", "round", round, rounds, x, signed_unit(x));
    }
  }
  values[thread_index()] = x;
}

struct Table {
  uint32_t words[64];
};

// Addresses of a parameter, kept where no compiler can follow them, and used by another thread.
__global__ void grid_constant(uint32_t* values, int rounds, const __grid_constant__ Table table) {
  __shared__ const uint32_t* volatile cursors[64];
  uint32_t x = values[thread_index()];
  for (int round = 0; round < rounds; ++round) {
    cursors[threadIdx.x] = &table.words[x % 64];
    __syncthreads();
    const uint32_t* cursor = cursors[63 - threadIdx.x];
    __syncthreads();
    x = mix(x + *cursor) + static_cast<uint32_t>(cursor - table.words);
  }
  values[thread_index()] = x;
}

// 1024 threads leave 64 registers to each, and this takes them all.
__host__ __device__ uint32_t stir_in_registers(uint32_t x, int rounds) {
  constexpr int kLive = 58;
  uint32_t live[kLive];
  for (int i = 0; i < kLive; ++i) live[i] = x + i;
  for (int round = 0; round < rounds; ++round) {
#ifdef __CUDA_ARCH__
    __syncthreads();
#pragma unroll
#endif
    for (int i = 0; i < kLive; ++i) live[i] = live[i] * 5 + (live[(i + 1) % kLive] >> 3);
  }
  for (int i = 0; i < kLive; ++i) x = x * 31 + live[i];
  return x;
}

__global__ __launch_bounds__(1024) void register_limit(uint32_t* values, int rounds) {
  values[thread_index()] = stir_in_registers(values[thread_index()], rounds);
}

// Each thread owns a column of the array. Its last cell is changed first and read last.
__host__ __device__ uint32_t stir_column(uint32_t* column, uint32_t stride, uint32_t size, uint32_t x,
                                         int rounds) {
  for (uint32_t i = 0; i < size; ++i) column[i * stride] = x + i;
  for (int round = 0; round < rounds; ++round) x = column[(size - 1 - round % size) * stride] += mix(x);
  for (uint32_t i = 0; i < size; ++i) x = x * 31 + column[i * stride];
  return x;
}

__global__ void largest_shared(uint32_t* values, int rounds, uint32_t column_size) {
  extern __shared__ uint32_t columns[];
  values[thread_index()] =
      stir_column(columns + threadIdx.x, blockDim.x, column_size, values[thread_index()], rounds);
}

// Warp 0 produces and warp 1 consumes. Warps 2 and 3 trade on a barrier of their own.
__global__ void named_barriers(uint32_t* values, int rounds) {
  __shared__ volatile uint32_t slots[128];
  const uint32_t me = threadIdx.x;
  uint32_t x = values[thread_index()];
  for (int round = 0; round < rounds; ++round) {
    if (me < 32) {
      slots[me] = x = mix(x);
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else if (me < 64) {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      x = mix(x + slots[me - 32]);
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    } else {
      slots[me] = x;
      asm volatile("bar.sync 3, 64;" ::: "memory");
      x = mix(x) + slots[me ^ 32];
      asm volatile("bar.sync 3, 64;" ::: "memory");
    }
  }
  values[thread_index()] = x;
}

constexpr uint32_t kSourceWords = 4096;

// Two copies are always in flight across the loop's back edge.
__global__ void async_copies(uint32_t* values, int rounds, const uint32_t* source) {
  __shared__ uint32_t stages[3][64];
  const auto fetch = [&](uint32_t round) {
    __pipeline_memcpy_async(&stages[round % 3][threadIdx.x],
                            &source[(round * 64 + threadIdx.x) % kSourceWords], 4);
    __pipeline_commit();
  };
  uint32_t x = values[thread_index()];
  fetch(0);
  fetch(1);
  for (int round = 0; round < rounds; ++round) {
    __pipeline_wait_prior(1);
    __syncthreads();
    fetch(round + 2);
    x = mix(x + stages[round % 3][63 - threadIdx.x]);
  }
  __pipeline_wait_prior(0);
  values[thread_index()] = x;
}

__global__ void texture_fetches(uint32_t* values, int rounds, cudaTextureObject_t source) {
  uint32_t x = values[thread_index()];
  for (int round = 0; round < rounds; ++round) x = mix(x + tex1Dfetch<uint32_t>(source, x % kSourceWords));
  values[thread_index()] = x;
}

// Tiles of several warps, of which each takes another number of rounds.
__global__ void wide_tiles(uint32_t* values, int rounds) {
  const auto half = cg::tiled_partition<128>(cg::this_thread_block());
  const auto quarter = cg::tiled_partition<64>(half);
  uint32_t x = values[thread_index()];
  for (int round = 0; round < rounds + static_cast<int>(threadIdx.x / 64); ++round) {
    x = mix(x + cg::reduce(quarter, x, cg::plus<uint32_t>()));
  }
  half.sync();
  values[thread_index()] = x + half.shfl(x, 100);
}

// Adds 1 if the wait ended and the clock never ran backwards.
__global__ void clock_wait(uint32_t* values, int ticks) {
  const long long start = clock64();
  long long now = start;
  bool forwards = true;
  for (int polls = 0; now - start < ticks && polls <= ticks; ++polls) {
    const long long next = clock64();
    forwards &= next >= now;
    now = next;
  }
  values[thread_index()] += forwards && now - start >= ticks;
}

// A barrier among all blocks, which fill the GPU, with no cooperative launch. Each round adds the number of
// blocks.
__global__ void global_barrier(uint32_t* values, int rounds, uint32_t* arrivals, uint32_t* totals) {
  uint32_t x = values[thread_index()];
  int patience = 1 << 24;
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x == 0) {
      atomicAdd(&totals[round], 1);
      __threadfence();
      atomicAdd(arrivals, 1);
      while (atomicAdd(arrivals, 0) < (round + 1) * gridDim.x && patience > 0) --patience;
      __threadfence();
    }
    __syncthreads();
    x += static_cast<volatile uint32_t*>(totals)[round];
  }
  values[thread_index()] = x;
}

struct Case {
  const char* name;
  int blocks, threads, rounds;
  size_t shared_bytes = 0;
};

// Runs the kernel, and has `model` do to the values of the last block what the kernel should have done.
template <class Kernel, class Model, class... Arguments>
void check(const Case& test, Kernel kernel, Model model, Arguments... arguments) {
  const Words input = random_values<uint32_t>(test.blocks * test.threads, 1);
  DeviceBuffer<uint32_t> values(input);
  kernel<<<test.blocks, test.threads, test.shared_bytes>>>(values.data(), test.rounds, arguments...);
  CUDA_CHECK(cudaGetLastError());
  CUDA_CHECK(cudaDeviceSynchronize());

  Words expected(input.end() - test.threads, input.end());
  model(expected, test.rounds);
  if (!std::equal(expected.rbegin(), expected.rend(), values.to_host().rbegin())) {
    std::fprintf(stderr, "%s: wrong values\n", test.name);
    std::exit(1);
  }
  print_digest(test.name, digest(values));
}

// The model of threads that never meet, from `step(value, rounds)`.
template <class Step>
auto alone(Step step) {
  return [=](Words& block, int rounds) {
    for (uint32_t& x : block) x = step(x, rounds);
  };
}

// The model of threads that meet in every round, from `step(values before the round, thread, round)`.
template <class Step>
auto together(Step step) {
  return [=](Words& block, int rounds) {
    for (int round = 0; round < rounds; ++round) {
      const Words before = block;
      for (uint32_t me = 0; me < block.size(); ++me) block[me] = step(before, me, round);
    }
  };
}

int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  CUDA_CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

void check_calls(const Scale& scale, int blocks) {
  check({"recursion", blocks, 64, scale.work(10'000, 5)}, recursion, alone(descend_from));
  check({"heap", blocks, 32, scale.work(10'000, 9)}, heap,
        alone([](uint32_t x, int rounds) { return stir_on_heap(stir_on_heap(x, rounds), rounds); }));
  check({"print_and_assert", blocks, 64, scale.work(100'000, 9)}, print_and_assert, alone(mix_rounds), -1);
}

void check_limits(const Scale& scale) {
  const int blocks = scale.size(264, 1);
  check({"register_limit", blocks, 1024, scale.work(1'000, 5)}, register_limit, alone(stir_in_registers));

  const int bytes = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const uint32_t size = bytes / sizeof(uint32_t) / 256;
  CUDA_CHECK(cudaFuncSetAttribute(largest_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  Words column(size);
  check({"largest_shared", blocks, 256, scale.work(50'000, 9), static_cast<size_t>(bytes)}, largest_shared,
        alone([&](uint32_t x, int rounds) { return stir_column(column.data(), 1, size, x, rounds); }), size);
}

void check_reads(const Scale& scale, int blocks) {
  const Words words = random_values<uint32_t>(kSourceWords, 2);
  const DeviceBuffer<uint32_t> source(words);
  const int rounds = scale.work(50'000, 23);

  Table table;
  std::copy_n(words.begin(), 64, table.words);
  check({"grid_constant", blocks, 64, rounds}, grid_constant, together([&](const Words& x, uint32_t me, int) {
          const uint32_t index = x[63 - me] % 64;
          return mix(x[me] + words[index]) + index;
        }),
        table);

  check({"async_copies", blocks, 64, rounds}, async_copies,
        together([&](const Words& x, uint32_t me, uint32_t round) {
          return mix(x[me] + words[(round * 64 + 63 - me) % kSourceWords]);
        }),
        source.data());

  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {source.data(), cudaCreateChannelDesc<uint32_t>(), source.bytes()};
  const cudaTextureDesc sampling = {};
  cudaTextureObject_t texture = 0;
  CUDA_CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  check({"texture_fetches", blocks, 64, rounds}, texture_fetches,
        together([&](const Words& x, uint32_t me, int) { return mix(x[me] + words[x[me] % kSourceWords]); }),
        texture);
  CUDA_CHECK(cudaDestroyTextureObject(texture));
}

void model_wide_tiles(Words& block, int rounds) {
  for (int tile = 0; tile < 4; ++tile) {
    uint32_t* const x = &block[tile * 64];
    for (int round = 0; round < rounds + tile; ++round) {
      const uint32_t sum = std::accumulate(x, x + 64, 0u);
      for (int me = 0; me < 64; ++me) x[me] = mix(x[me] + sum);
    }
  }
  const Words before = block;
  for (int me = 0; me < 256; ++me) block[me] += before[me / 128 * 128 + 100];
}

void check_waits(const Scale& scale, int blocks) {
  check({"named_barriers", blocks, 128, scale.work(40'000, 9)}, named_barriers,
        together([](const Words& x, uint32_t me, int) {
          return me < 32 ? mix(x[me]) : me < 64 ? mix(x[me] + mix(x[me - 32])) : mix(x[me]) + x[me ^ 32];
        }));
  check({"wide_tiles", blocks, 256, scale.work(10'000, 5)}, wide_tiles, model_wide_tiles);
  check({"clock_wait", blocks, 64, scale.work(20'000'000, 2'000)}, clock_wait,
        alone([](uint32_t x, int) { return x + 1; }));

  int resident = 0;
  CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, global_barrier, 512, 0));
  resident *= device_attribute(cudaDevAttrMultiProcessorCount);
  const int rounds = scale.work(2'000, 3);
  const DeviceBuffer<uint32_t> arrivals(1), totals(rounds);
  check({"global_barrier", resident, 512, rounds}, global_barrier,
        alone([&](uint32_t x, int) { return x + rounds * resident; }), arrivals.data(), totals.data());
}

int main(int argc, char** argv) {
  if (argc == 2 && std::strcmp(argv[1], "fail") == 0) {
    const DeviceBuffer<uint32_t> values(64);
    print_and_assert<<<1, 64>>>(values.data(), 40, 10);
    std::printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
    std::printf("then %s\n", cudaGetErrorName(cudaMemset(values.data(), 0, 4)));
    return 3;
  }
  const Scale scale(argc, argv);
  const int blocks = scale.size(264, 2);
  CUDA_CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 2048));

  const Timer timer;
  check_calls(scale, blocks);
  check_limits(scale);
  check_reads(scale, blocks);
  check_waits(scale, blocks);
  timer.finish();
}
