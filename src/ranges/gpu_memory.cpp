#include "ranges/gpu_memory.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace longhaul::ranges {
namespace {

constexpr std::uint64_t kBlockThreads = LONGHAUL_RANGE_BLOCK_THREADS;
constexpr std::uint64_t kLongestRun = LONGHAUL_RANGE_MAX_RUN;
constexpr std::uint64_t kMostWaves = 64;

}  // namespace

longhaul_chunk Grid::sample() const {
  const std::uint64_t span = kBlockThreads * launch.run;
  const std::uint64_t start = (std::uint64_t{launch.first_block} + launch.sampled_block) * span;
  return {to_c(from_c(launch.chunk.base) + start), std::max(launch.chunk.first, start) - start,
          std::min(launch.chunk.last - start, span)};
}

Grid plan_grid(const longhaul_chunk& chunk, std::uint64_t resident, std::uint32_t random) {
  // Short runs spend their time on each block's reduction, and few waves on the idle end of the last one. The
  // two costs are about equal when a run has 16 indices for each wave.
  const std::uint64_t each = std::max<std::uint64_t>((chunk.last - chunk.first) / resident, 1);
  const auto balanced = static_cast<std::uint64_t>(4 * std::sqrt(static_cast<double>(each)));
  const std::uint64_t run = std::min({std::bit_floor(each), std::bit_ceil(balanced), kLongestRun});
  const std::uint64_t first = chunk.first / (kBlockThreads * run);
  const auto blocks = static_cast<std::uint32_t>((chunk.last - 1) / (kBlockThreads * run) + 1 - first);
  return {{.chunk = chunk,
           .run = static_cast<std::uint32_t>(run),
           .first_block = static_cast<std::uint32_t>(first),
           .sampled_block = random % blocks},
          blocks};
}

std::uint64_t GpuMemory::largest_chunk() const { return resident_ * kMostWaves * kLongestRun; }

Outcome<> GpuMemory::allocate() {
  CUresult result = CUDA_SUCCESS;
  const auto ok = [&](CUresult next) { return (result = next) == CUDA_SUCCESS; };
  CUdevice device = 0;
  int multiprocessors = 0;
  int threads = 0;
  if (ok(api_.cuCtxGetDevice(&device)) &&
      ok(api_.cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)) &&
      ok(api_.cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device))) {
    resident_ = static_cast<std::uint64_t>(multiprocessors) * threads;
    // The levels above the blocks, and the ends of each level, take far less than one more in 16.
    const std::size_t nodes = kMostWaves * resident_ / kBlockThreads * 17 / 16 + 16;
    const std::size_t result_bytes = 2 * kSlots * value_bytes_;
    if (ok(runtime::create_nonblocking_stream(api_, stream_)) &&
        ok(partials_.create(api_, api_.cuMemAlloc_v2, nodes * value_bytes_)) &&
        ok(arrivals_.create(api_, api_.cuMemAlloc_v2, nodes * sizeof(std::uint32_t))) &&
        ok(api_.cuMemsetD32Async(arrivals_.get(), 0, nodes, stream())) &&
        ok(api_.cuStreamSynchronize(stream())) &&
        ok(results_.create(api_, api_.cuMemHostAlloc, result_bytes, unsigned{CU_MEMHOSTALLOC_DEVICEMAP})) &&
        ok(api_.cuMemHostGetDevicePointer_v2(&mapped_results_, results_.get(), 0))) {
      std::memset(results_.get(), 0, result_bytes);
      return {};
    }
  }
  return tl::unexpected(
      Failure{LONGHAUL_ERROR_CUDA, "cannot prepare the GPU for the range: " + api_.describe(result), result});
}

void GpuMemory::attach(longhaul_chunk_launch& launch, std::size_t slot) const {
  launch.partials = reinterpret_cast<void*>(partials_.get());
  launch.arrivals = reinterpret_cast<std::uint32_t*>(arrivals_.get());
  launch.results = reinterpret_cast<void*>(mapped_results_ + 2 * slot * value_bytes_);
}

}  // namespace longhaul::ranges
