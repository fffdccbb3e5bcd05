"""fatbin_user.py FATBIN: launches the file's kernel `count` on one word, and prints that word."""

import ctypes
import sys

cuda = ctypes.CDLL("libcuda.so.1")
context, module, function, memory = (ctypes.c_void_p() for _ in range(4))
word = ctypes.c_uint32()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
if cuda.cuModuleLoad(ctypes.byref(module), sys.argv[1].encode()) != 0:
    sys.exit(3)
cuda.cuModuleGetFunction(ctypes.byref(function), module, b"count")
cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4))
cuda.cuLaunchKernel(
    function, 1, 1, 1, 1, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(memory)), None
)
cuda.cuMemcpyDtoH_v2(ctypes.byref(word), memory, ctypes.c_size_t(4))
print(word.value)
