"""`launch_file.py PTX HOW` launches the kernel `k` of a file, and waits for it."""

import ctypes
import sys

MAX_DYNAMIC_SHARED_BYTES = 8  # This is a CUfunction_attribute.
MUCH_SHARED_BYTES = 64 * 1024
LITTLE_BYTES = 2 << 20


def main(path, how):
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, function = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoad(ctypes.byref(module), path.encode())
    cuda.cuModuleGetFunction(ctypes.byref(function), module, b"k")
    shared_bytes = 0
    if how == "more-shared-memory-later":
        cuda.cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, shared_bytes, None, None, None)
    if how in ("much-shared-memory", "more-shared-memory-later"):
        shared_bytes = MUCH_SHARED_BYTES
        cuda.cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
    if how in ("full-memory", "little-memory"):
        address, free = ctypes.c_uint64(), ctypes.c_size_t()
        cuda.cuMemGetInfo_v2(ctypes.byref(free), None)
        free.value -= LITTLE_BYTES if how == "little-memory" else 0
        cuda.cuMemAlloc_v2(ctypes.byref(address), free)
    if how == "deprecated":
        cuda.cuLaunchGrid(function, 1, 1)
    elif how == "little-memory":
        cuda.cuLaunchKernel(function, 9, 1, 1, 32, 1, 1, 0, None, None, None)
        total = ctypes.c_uint32()
        cuda.cuModuleGetGlobal_v2(ctypes.byref(address), None, module, b"total")
        cuda.cuMemcpyDtoH_v2(ctypes.byref(total), address, ctypes.c_size_t(4))
        print(total.value)
    else:
        cuda.cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, shared_bytes, None, None, None)
    cuda.cuCtxSynchronize()


if __name__ == "__main__":
    main(*sys.argv[1:])
