import numpy as np
import pycuda.autoinit
import pycuda.driver
from common import BLOCKS, START, STEPS, THREADS, kernel_source, show
from pycuda.compiler import SourceModule

for name, options in ("plain", None), ("unfused", ["--fmad=false"]), ("unoptimised", ["-Xptxas", "-O0"]):
    x = START.copy()
    kernel = SourceModule(kernel_source(name), options=options, no_extern_c=True).get_function(name)
    kernel(pycuda.driver.InOut(x), np.int32(STEPS), grid=(BLOCKS, 1), block=(THREADS, 1, 1))
    show(name, x)
