// One kernel builds objects of three classes, and another calls their virtual methods, which loop.
// Hazard: the objects point at the original module's virtual tables, and the sliced kernel is in another
// module.
#include <new>

#include "workload.cuh"

constexpr int kRounds = 750'000;
constexpr int kPasses = 4;

struct Hasher {
  __device__ explicit Hasher(uint32_t seed) : key(seed) {}
  __device__ virtual uint32_t run(uint32_t x, int rounds) const = 0;
  __device__ virtual uint32_t tag() const { return key; }

  uint32_t key;
};

struct Adder : Hasher {
  using Hasher::Hasher;
  __device__ uint32_t run(uint32_t x, int rounds) const override {
    for (int round = 0; round < rounds; ++round) x = mix(x + key);
    return x;
  }
};

struct Rotator : Hasher {
  using Hasher::Hasher;
  __device__ uint32_t run(uint32_t x, int rounds) const override {
    for (int round = 0; round < rounds; ++round) x = mix(x << 7 | x >> 25) ^ round;
    return x + tag();
  }
  __device__ uint32_t tag() const override { return ~key; }
};

struct Spender : Hasher {
  using Hasher::Hasher;
  __device__ uint32_t run(uint32_t x, int rounds) const override {
    for (int budget = rounds; budget > 0; budget -= 1 + x % 2) x = mix(x ^ key);
    return x;
  }
};

struct alignas(Hasher) Room {
  char bytes[sizeof(Hasher)];
};

__global__ void build(Room* rooms) {
  const uint32_t i = thread_index();
  // Mostly one class a warp, and some warps with all three.
  const uint32_t kind = (i % 1024 < 32 ? i : i / 32) % 3;
  if (kind == 0) new (&rooms[i]) Adder(mix(i));
  if (kind == 1) new (&rooms[i]) Rotator(mix(i));
  if (kind == 2) new (&rooms[i]) Spender(mix(i));
}

__global__ void call_methods(const Room* rooms, uint32_t* values, int passes, int rounds) {
  const auto* hasher = reinterpret_cast<const Hasher*>(&rooms[thread_index()]);
  uint32_t x = values[thread_index()];
  for (int pass = 0; pass < passes; ++pass) x = hasher->run(x, rounds) + hasher->tag();
  values[thread_index()] = x;
}

int main(int argc, char** argv) {
  const Scale scale(argc, argv);
  const int blocks = scale.size(528, 2), threads = scale.size(256, 64), n = blocks * threads;
  DeviceBuffer<Room> rooms(n);
  DeviceBuffer<uint32_t> values(random_values<uint32_t>(n, 1));

  const Timer timer;
  build<<<blocks, threads>>>(rooms.data());
  call_methods<<<blocks, threads>>>(rooms.data(), values.data(), kPasses, scale.work(kRounds, 60));
  timer.finish();

  print_digest("values", digest(values));
}
