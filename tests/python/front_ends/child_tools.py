"""Runs ptxas as a child process, and also nvlink if LINK is set."""

import ctypes
import os
import subprocess
import tempfile

import driver_calls as driver
from common import BLOCKS, STEPS, THREADS, show

# ptxas decides whether the second product is fused with the subtraction.
PTX = """.version 7.0
.target sm_70
.address_size 64
.visible .entry NAME(.param .u64 values, .param .u32 steps) {
  .reg .u32 i, j, k, left; .reg .u64 at; .reg .f32 x, y, z; .reg .pred more;
  ld.param.u64 at, [values]; ld.param.u32 left, [steps];
  mov.u32 i, %ctaid.x; mov.u32 j, %ntid.x; mov.u32 k, %tid.x;
  mad.lo.u32 i, i, j, k; mad.wide.u32 at, i, 4, at; ld.f32 x, [at];
again:
  mul.rn.f32 y, x, 3.9; mul.f32 z, y, x; sub.f32 x, y, z;
  sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra again;
  st.f32 [at], x;
  ret;
}
"""


def build(name, options, folder):
    target = f"-arch={driver.architecture()}"
    with open(f"{folder}/a.ptx", "w") as source:
        source.write(PTX.replace("NAME", name))
    links = "LINK" in os.environ
    subprocess.check_call(["ptxas", target, *options, *["-c"] * links, "a.ptx", "-o", "a.cubin"], cwd=folder)
    if links:
        subprocess.check_call(["nvlink", target, "a.cubin", "-o", "b.cubin"], cwd=folder)
    return f"{folder}/{'b' if links else 'a'}.cubin"


driver.start()
for name, options in ("plain", []), ("unfused", ["--fmad=false"]), ("unoptimised", ["-O0"]):
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    with tempfile.TemporaryDirectory() as folder:
        driver.call("cuModuleLoad", ctypes.byref(module), build(name, options, folder).encode())
    driver.call("cuModuleGetFunction", ctypes.byref(kernel), module, name.encode())
    values, steps = driver.upload(), ctypes.c_int(STEPS)
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(values), ctypes.addressof(steps))
    driver.call("cuLaunchKernel", kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, arguments, None)
    show(name, driver.download(values))
