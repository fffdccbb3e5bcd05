"""A time-stepping simulation that uses CuPy's reductions, generators, cuBLAS, cuFFT and sorting.

Usage: cupy_simulation.py FEATURE,... SCALE
"""

import hashlib
import sys
import time

import cupy

react = cupy.RawKernel(
    """extern "C" __global__ void react(float* field, int rounds) {
      float x = field[blockIdx.x * blockDim.x + threadIdx.x];
      for (int i = 0; i < rounds; ++i) x = 3.7f * x * (1 - x);
      field[blockIdx.x * blockDim.x + threadIdx.x] = x;
    }""",
    "react",
)
features = sys.argv[1].split(",")
cupy.random.seed(1)
generator = cupy.random.default_rng(1) if "rng" in features else None
UPDATES = {
    "ops": lambda u: (2 * u + cupy.roll(u, 1, 0) + cupy.roll(u, -1, 1)) / 4,
    "random": lambda u: 0.99 * u + 0.01 * cupy.random.random(u.shape, dtype=cupy.float32),
    "rng": lambda u: 0.99 * u + 0.01 * generator.random(u.shape, dtype=cupy.float32),
    "matmul": lambda u: u / 2 + u @ u / 256,
    "fft": lambda u: cupy.clip(cupy.fft.ifft2(cupy.fft.fft2(u)).real, 0.01, 0.99).copy(),
    "sort": lambda u: cupy.sort(u, axis=1),
    "sum": lambda u: u * (float(u.sum()) / float(u.max()) / u.size / 100 + 0.99),
}
field = cupy.linspace(0.1, 0.9, 128 * 128, dtype=cupy.float32).reshape(128, 128)
for step in range(2 + int(1000 * float(sys.argv[2]))):
    if step == 1:
        began = time.perf_counter()
    for feature in features:
        field = UPDATES[feature](field)
    react((128,), (128,), (field, cupy.int32(500_000)))
print(hashlib.sha256(field.get().tobytes()).hexdigest())
print("elapsed_ms", 1000 * (time.perf_counter() - began), file=sys.stderr)
