"""The kernel of notebook.ipynb. It uses the driver directly, so the notebook needs no CUDA package.

With CuPy, Numba or PyTorch, the notebook's calls of longhaul are the same.
"""

import ctypes
import sys

PTX = b"""
.version 7.4
.target sm_70
.address_size 64
.visible .entry add_up(.param .u64 total, .param .u64 count) {
  .reg .b64 %address, %i, %n, %sum;
  .reg .pred %more;
  ld.param.u64 %address, [total];
  ld.param.u64 %n, [count];
  mov.u64 %sum, 0;
  mov.u64 %i, 0;
again:
  add.u64 %i, %i, 1;
  add.u64 %sum, %sum, %i;
  setp.lt.u64 %more, %i, %n;
  @%more bra again;
  st.global.u64 [%address], %sum;
  ret;
}
"""


class Adder:
    """Adds up 1 + 2 + ... + count in one GPU thread, and keeps the total in GPU memory."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        context, module = ctypes.c_void_p(), ctypes.c_void_p()
        self._kernel, self._total = ctypes.c_void_p(), ctypes.c_uint64()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuModuleLoadData", ctypes.byref(module), PTX)
        self._call("cuModuleGetFunction", ctypes.byref(self._kernel), module, b"add_up")
        self._call("cuMemAlloc_v2", ctypes.byref(self._total), ctypes.c_size_t(8))

    def _call(self, name: str, *arguments: object) -> None:
        if error := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {error}")

    def add_up(self, count: int) -> int:
        values = [self._total, ctypes.c_uint64(count)]
        pointers = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        self._call("cuLaunchKernel", self._kernel, 1, 1, 1, 1, 1, 1, 0, None, pointers, None)
        return self.total()

    def total(self) -> int:
        value = ctypes.c_uint64()
        self._call("cuMemcpyDtoH_v2", ctypes.byref(value), self._total, ctypes.c_size_t(8))
        return value.value
