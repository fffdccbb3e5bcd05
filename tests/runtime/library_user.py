"""library_user.py HOW LIBRARY SYMBOL: launches a kernel with a loop, named SYMBOL, and prints its result.

HOW says what LIBRARY does with the kernel's PTX: it "holds" it, "loads" it from the heap, or "ignores" it.
"""

import ctypes
import sys

PTX = """.version 7.4
.target sm_70
.address_size 64
.visible .entry SYMBOL(.param .u64 out) {
  .reg .b64 address, i, n; .reg .pred more;
  ld.param.u64 address, [out];
  ld.u64 n, [address];
  mov.u64 i, 0;
again:
  add.u64 i, i, 3;
  setp.lt.u64 more, i, n;
  @more bra again;
  st.u64 [address], i;
}"""

how, path, symbol = sys.argv[1:]
cuda, library = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(path)
context, module, function, memory = (ctypes.c_void_p() for _ in range(4))
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)

image = PTX.replace("SYMBOL", symbol).encode()
if how == "holds":
    library.room_for_image.restype = ctypes.c_void_p
    room = ctypes.c_void_p(library.room_for_image())
    ctypes.memmove(room, image, len(image))
    cuda.cuModuleLoadData(ctypes.byref(module), room)
elif how == "loads":
    library.load_image(cuda.cuModuleLoadData, ctypes.byref(module), image)
else:
    cuda.cuModuleLoadData(ctypes.byref(module), image)

cuda.cuModuleGetFunction(ctypes.byref(function), module, symbol.encode())
cuda.cuMemHostAlloc(ctypes.byref(memory), ctypes.c_size_t(8), 2)
word = ctypes.cast(memory, ctypes.POINTER(ctypes.c_uint64)).contents
word.value = 100
arguments = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
cuda.cuCtxSynchronize()
print(word.value)
