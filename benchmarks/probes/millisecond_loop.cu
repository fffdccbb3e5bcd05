// Launches a kernel of 1 ms as many times as its argument says, and times them all together.
#include "workload.cuh"

__global__ void take_a_millisecond(uint32_t* words) {
  const auto now = [] {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  uint32_t x = words[thread_index()];
  for (const uint64_t end = now() + 1'000'000; now() < end;) x = mix(x);
  words[thread_index()] = x;
}

int main(int argc, char** argv) {
  const Scale launches(argc, argv);
  DeviceBuffer<uint32_t> words(128 * 256);
  take_a_millisecond<<<128, 256>>>(words.data());  // Compiles it.
  CUDA_CHECK(cudaDeviceSynchronize());
  const Timer timer;
  for (int i = 0; i < launches.value(); ++i) take_a_millisecond<<<128, 256>>>(words.data());
  timer.finish();
}
