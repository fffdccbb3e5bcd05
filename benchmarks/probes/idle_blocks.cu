// A huge grid whose first blocks are long. Its first slice has the most blocks that come too late and only
// exit, and must still end on time. The barrier keeps the blocks from being batched.
#include "workload.cuh"

__global__ void lead(uint32_t* out, uint32_t long_blocks, uint32_t trips) {
  uint32_t x = thread_index();
  for (uint32_t trip = blockIdx.x < long_blocks ? trips : 1; trip > 0; --trip) x = mix(x + trip);
  if (__syncthreads_or(x % 4096 == 0)) atomicAdd(out + blockIdx.x % 1024, x);
}

int main(int argc, char** argv) {
  const uint32_t trips = Scale(argc, argv).work(100'000, 4);
  DeviceBuffer<uint32_t> out(1024);

  const Timer timer;
  for (const int threads : {32, 256, 1024}) lead<<<400'000, threads>>>(out.data(), 300'000 / threads, trips);
  timer.finish();
  print_digest("out", digest(out));
}
