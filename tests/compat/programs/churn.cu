// Runs churn() through the CUDA runtime. With -DLINKED and -rdc=true it is linked with churn_part.cu.
#include "churn_check.h"
#include "workload.cuh"

#ifdef LINKED
// churn_part.cu has a variable of the same name, and the compiler gives both files' strings the same names.
static __device__ unsigned calls = 100;

__device__ unsigned spell_in_other_file(int rounds);
unsigned calls_in_other_file();

__global__ void spell(unsigned* sums, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    sums[0] += "first"[round % 5];
    ++calls;
  }
  sums[1] = spell_in_other_file(rounds);
  printf("first file: %s %u\n", "calls", calls);
}

static void run_linked() {
  const DeviceBuffer<unsigned> sums(2);
  for (int launch = 0; launch < 2; ++launch) spell<<<1, 1>>>(sums.data(), 30);
  const std::vector<unsigned> host = sums.to_host();
  unsigned own_calls = 0;
  CUDA_CHECK(cudaMemcpyFromSymbol(&own_calls, calls, sizeof own_calls));
  std::printf("sums %u %u, calls %u %u\n", host[0], host[1], own_calls, calls_in_other_file());
}
#endif

int main(int argc, char** argv) {
  const Scale scale(argc, argv);
  const int blocks = scale.size(528, 2), rounds = scale.work(300'000, 9);
  const DeviceBuffer<unsigned> words(blocks * kChurnThreads), architecture(1);
  const DeviceBuffer<float> reals(2 * words.size());

  const Timer timer{};
  churn<<<blocks, kChurnThreads>>>(words.data(), reals.data(), architecture.data(), rounds);
  timer.finish();
#ifdef LINKED
  run_linked();
#endif
  return report_churn(words.to_host(), reals.to_host(), architecture.to_host()[0], rounds) ? 0 : 1;
}
