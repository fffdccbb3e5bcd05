// The sort and the scan of workloads/cub_algorithms.cu, on several tiles even at the smallest scale, so that
// blocks spin on the results of earlier ones.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>

#include "workload.cuh"

int main(int argc, char** argv) {
  const Scale scale(argc, argv);
  const int n = scale.size(1 << 22, 25'000), repeats = scale.work(1'000, 1);
  // Each 8 bits take one pass.
  const int bits = scale.size(32, 16);
  std::vector<uint32_t> expected = random_values<uint32_t>(n, 1);
  for (uint32_t& key : expected) key >>= 32 - bits;
  const DeviceBuffer<uint32_t> keys(expected), sorted(n), sums(n);

  // Given no workspace, a CUB call only reports how much it needs.
  size_t sort_bytes = 0, scan_bytes = 0;
  const auto sort_and_scan = [&](void* workspace) {
    CUDA_CHECK(cub::DeviceRadixSort::SortKeys(workspace, sort_bytes, keys.data(), sorted.data(), n, 0, bits));
    CUDA_CHECK(cub::DeviceScan::InclusiveSum(workspace, scan_bytes, sorted.data(), sums.data(), n));
  };
  sort_and_scan(nullptr);
  const DeviceBuffer<unsigned char> workspace(std::max(sort_bytes, scan_bytes));

  const Timer timer;
  for (int repeat = 0; repeat < repeats; ++repeat) sort_and_scan(workspace.data());
  timer.finish();

  print_digest("sums", digest(sums));
  std::sort(expected.begin(), expected.end());
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  if (sums.to_host() == expected) return 0;
  std::fprintf(stderr, "wrong sums\n");
  return 1;
}
