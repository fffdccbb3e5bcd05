import jax
import numpy as np
from common import START, STEPS, THREADS, show
from jax.experimental import pallas
from jax.experimental.pallas import triton


def churn(source, result):
    result[...] = jax.lax.fori_loop(0, STEPS, lambda _, x: 3.9 * x - 3.9 * x * x, source[...])


# It has one block, so cutting its grid would not help.
x = START[:THREADS]
shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
call = pallas.pallas_call(churn, out_shape=shape, name="churn", compiler_params=triton.CompilerParams())
show("churn", np.asarray(call(x)))
