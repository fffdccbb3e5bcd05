// CUB's scan and radix sort, whose blocks wait for earlier blocks.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cases.cuh"

constexpr int kCount = 1 << 28;
constexpr unsigned kBlocks = 128;

__global__ void fill(uint32_t* values) {
  for (uint32_t i = thread_index(); i < kCount; i += kBlocks * kThreads) values[i] = mix(i);
}

__global__ void hash(const uint32_t* values, uint32_t* hashes) {
  uint32_t own = 0;
  for (uint32_t i = thread_index(); i < kCount; i += kBlocks * kThreads) own = mix(own + values[i]);
  hashes[thread_index()] = own;
}

template <class Algorithm>
void run(Algorithm algorithm) {
  const DeviceBuffer<uint32_t> input(kCount), output(kCount), hashes(kBlocks * kThreads);
  size_t bytes = 0;
  CUDA_CHECK(algorithm(nullptr, bytes, input.data(), output.data()));
  const DeviceBuffer<char> storage(bytes);
  fill<<<kBlocks, kThreads>>>(input.data());
  CUDA_CHECK(algorithm(storage.data(), bytes, input.data(), output.data()));
  hash<<<kBlocks, kThreads>>>(output.data(), hashes.data());
  print_digest("output", digest(hashes));
}

cudaError_t scan(void* storage, size_t& bytes, const uint32_t* input, uint32_t* output) {
  return cub::DeviceScan::InclusiveSum(storage, bytes, input, output, kCount);
}

cudaError_t sort(void* storage, size_t& bytes, const uint32_t* input, uint32_t* output) {
  return cub::DeviceRadixSort::SortKeys(storage, bytes, input, output, kCount);
}

int main(int argc, char** argv) {
  return run_cases(argc, argv, {{"scan", [] { run(scan); }}, {"sort", [] { run(sort); }}});
}
