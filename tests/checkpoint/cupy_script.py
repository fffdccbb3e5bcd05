"""A long kernel in several launches, with CuPy's own kernels and results that feed back in between."""

import sys
import time

import cupy

churn = cupy.RawKernel(
    """extern "C" __global__ void churn(unsigned* words, unsigned salt, int rounds) {
      unsigned x = words[blockIdx.x * blockDim.x + threadIdx.x];
      for (int i = 0; i < rounds; ++i) x = (x ^ (x >> 15)) * 0x6b43a9b5u + salt;
      words[blockIdx.x * blockDim.x + threadIdx.x] = x;
    }""",
    "churn",
)
words = cupy.arange(1024 * 256, dtype=cupy.uint32) + cupy.asarray([7], dtype=cupy.uint32)
salt, seconds = 1, 0
for _ in range(4):
    began = time.perf_counter()
    churn((1024,), (256,), (words, cupy.uint32(salt), cupy.int32(5e6 * float(sys.argv[1]))))
    cupy.cuda.Device().synchronize()
    seconds += time.perf_counter() - began
    salt = int((words >> 3).sum()) % 2**32
    print(salt, words.get()[:2])
print("elapsed_ms", 1000 * seconds, file=sys.stderr)
