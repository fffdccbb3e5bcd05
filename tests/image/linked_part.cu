#include <cstdio>

__device__ unsigned mix(unsigned value) {
  if (value == 0) printf("zero\n");
  return value * 1664525U + 1013904223U;
}
