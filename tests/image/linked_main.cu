// With linked_part.cu, a program whose kernel calls into another file (-rdc).
#include <cstdio>

__device__ unsigned mix(unsigned value);

__global__ void chain(unsigned rounds) {
  unsigned value = 1;
  for (unsigned round = 0; round < rounds; ++round) value = mix(value);
  printf("%u\n", value);
}

int main() {
  chain<<<1, 1>>>(1000);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
