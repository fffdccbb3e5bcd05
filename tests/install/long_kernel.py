"""Usage: long_kernel.py [protect]

Runs one long kernel through the driver API, and exits 0 if its result is right. With `protect`, it needs no
`longhaul run`, and checks that the kernel was sliced.
"""

import ctypes
import sys

PTX = b""".version 7.0
.target sm_50
.address_size 64
.visible .entry sum(.param .u64 out, .param .u32 count) {
  .reg .pred more; .reg .b32 i, count_, total; .reg .b64 address;
  ld.param.u64 address, [out];
  ld.param.u32 count_, [count];
  mov.u32 i, 0;
  mov.u32 total, 0;
again:
  mad.lo.u32 total, total, 3, i;
  add.u32 i, i, 1;
  setp.lt.u32 more, i, count_;
  @more bra again;
  st.global.u32 [address], total;
  ret;
}"""


def call(function, *arguments):
    code = function(*arguments)
    assert code == 0, f"{function.__name__} failed with error {code}"


def run_kernel(launching_name, copying_name, count=200_000):
    """The two names must lead to the same driver."""
    cuda, other = ctypes.CDLL(launching_name, winmode=0), ctypes.CDLL(copying_name, winmode=0)
    context, module, kernel, memory = (ctypes.c_void_p() for _ in range(4))
    trips, total = ctypes.c_uint32(count), ctypes.c_uint32()
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(trips))
    call(cuda.cuInit, 0)
    call(cuda.cuDevicePrimaryCtxRetain, ctypes.byref(context), 0)
    call(cuda.cuCtxSetCurrent, context)
    call(cuda.cuModuleLoadData, ctypes.byref(module), PTX)
    call(cuda.cuModuleGetFunction, ctypes.byref(kernel), module, b"sum")
    call(cuda.cuMemAlloc_v2, ctypes.byref(memory), ctypes.c_size_t(4))
    call(cuda.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    call(other.cuMemcpyDtoH_v2, ctypes.byref(total), memory, ctypes.c_size_t(4))
    expected = 0
    for i in range(count):
        expected = (expected * 3 + i) % 2**32
    assert total.value == expected, total.value


if __name__ == "__main__":
    driver, alias = ["nvcuda.dll"] * 2 if sys.platform == "win32" else ["libcuda.so.1", "libcuda.so"]
    if sys.argv[1:] == ["protect"]:
        import longhaul

        longhaul.protect(device="cpu", slice="20us")
        run_kernel(driver, driver)
        (kernel,) = longhaul.report()["kernels"]
        assert kernel["suspensions"] > 0, kernel
    else:
        run_kernel(alias, driver)
