import math

import jax
import jax.numpy as jnp
import numpy as np
from common import START, STEPS, show

# A thread of XLA has a long loop only in a few operations, such as this one.
window = jax.jit(lambda x: jax.lax.reduce_window(x, 0.0, jax.lax.add, (STEPS // 4,), (1,), "VALID"))
show("reduce_window", np.asarray(window(jnp.linspace(0, 1, STEPS // 4 + 511))))

# This is a large grid of short threads.
pairs = jax.jit(lambda x: jnp.sin(x[:, None] * x[None, :]).sum(1))
show("#pairs", np.asarray(pairs(jnp.linspace(0, 1, math.isqrt(2000 * STEPS)))))

scan = jax.jit(lambda x: jax.lax.scan(lambda x, _: (3.9 * x - 3.9 * x * x, x[0]), x, None, length=500)[0])
show("#scan", np.asarray(scan(START)))
