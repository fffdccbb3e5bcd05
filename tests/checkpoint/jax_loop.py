"""Steps a field with a compiled JAX function. Usage: jax_loop.py SCALE"""

import hashlib
import os
import sys
import time

# Autotuning chooses kernels by their timings, and command buffers are graphs.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_command_buffer="
# Otherwise each checkpoint holds three quarters of the GPU's memory.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np


@jax.jit
def advance(field, key):
    key, drawn = jax.random.split(key)
    field = jax.lax.fori_loop(0, 50, lambda _, x: 3.7 * x * (1 - x), field)
    return 0.98 * field + 0.01 * jax.numpy.roll(field, 1) + 0.01 * jax.random.uniform(drawn, field.shape), key


field, key = jax.numpy.linspace(0.1, 0.9, 1 << 24), jax.random.key(1)
for step in range(2 + int(1000 * float(sys.argv[1]))):
    if step == 1:
        began = time.perf_counter()
    field, key = advance(field, key)
    if step % 50 == 0:
        print(step, float(field[step]).hex())
print(hashlib.sha256(np.asarray(field).tobytes()).hexdigest())
print("elapsed_ms", 1000 * (time.perf_counter() - began), file=sys.stderr)
