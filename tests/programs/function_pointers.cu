// One kernel stores pointers to functions that loop, and another calls them, with more from a table.
// Hazard: no virtual table holds these pointers, and a module with fewer functions would number them
// differently.
#include "workload.cuh"

constexpr int kRounds = 2'000'000;

using Step = uint32_t (*)(uint32_t, int);

__device__ __noinline__ uint32_t add_rounds(uint32_t x, int rounds) {
  for (int round = 0; round < rounds; ++round) x = mix(x + round);
  return x;
}

__device__ __noinline__ uint32_t flip_rounds(uint32_t x, int rounds) {
  for (int round = 0; round < rounds; ++round) x = mix(~x) ^ round;
  return x;
}

__device__ __noinline__ uint32_t spend_rounds(uint32_t x, int rounds) {
  for (int budget = rounds; budget > 0; budget -= 1 + x % 2) x = mix(x);
  return x;
}

__device__ __noinline__ uint32_t shift_rounds(uint32_t x, int rounds) {
  for (int round = 0; round < rounds; ++round) x = mix(x >> 1) + round;
  return x;
}

__device__ Step table[] = {spend_rounds, shift_rounds};

__global__ void choose(Step* steps) {
  const uint32_t i = thread_index();
  steps[i] = (i % 1024 < 32 ? i : i / 32) % 2 ? flip_rounds : add_rounds;
}

__global__ void call_pointers(const Step* steps, uint32_t* values, int rounds) {
  const Step step = steps[thread_index()];
  uint32_t x = step(values[thread_index()], rounds);
  if (step == flip_rounds) x += 17;
  values[thread_index()] = table[blockIdx.x % 2](x, rounds);
}

int main(int argc, char** argv) {
  const Scale scale(argc, argv);
  const int blocks = scale.size(528, 2), threads = scale.size(256, 64), n = blocks * threads;
  DeviceBuffer<Step> steps(n);
  DeviceBuffer<uint32_t> values(random_values<uint32_t>(n, 1));

  const Timer timer;
  choose<<<blocks, threads>>>(steps.data());
  call_pointers<<<blocks, threads>>>(steps.data(), values.data(), scale.work(kRounds, 60));
  timer.finish();

  print_digest("values", digest(values));
}
