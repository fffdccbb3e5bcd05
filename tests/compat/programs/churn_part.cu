// The second file of churn.cu's -rdc build.
#include <cstdio>

static __device__ unsigned calls = 5000;

__device__ unsigned spell_in_other_file(int rounds) {
  unsigned sum = 0;
  for (int round = 0; round < rounds; ++round) {
    sum += "second"[round % 6];
    calls += 2;
  }
  printf("second file: %s %u\n", "count", calls);
  return sum;
}

unsigned calls_in_other_file() {
  unsigned value = 0;
  cudaMemcpyFromSymbol(&value, calls, sizeof value);
  return value;
}
