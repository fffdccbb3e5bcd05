"""The program of the committed checkpoints. What it sends to the device must never change."""

import ctypes

PTX = b""".version 7.0
.target sm_70
.address_size 64
.global .u32 factor = 31;
.visible .entry fold(.param .u64 word, .param .u32 steps) {
  .reg .u32 %r<4>; .reg .u64 %a; .reg .pred %p;
  ld.param.u64 %a, [word]; ld.param.u32 %r0, [steps];
  ld.global.u32 %r1, [%a]; ld.global.u32 %r3, [factor];
  mov.u32 %r2, 0;
again:
  mad.lo.u32 %r1, %r1, %r3, %r2;
  add.u32 %r2, %r2, 1; setp.lt.u32 %p, %r2, %r0;
  @%p bra again;
  st.global.u32 [%a], %r1;
}"""

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel, address = (ctypes.c_void_p() for _ in range(4))
word, size = ctypes.c_uint32(5), ctypes.c_size_t(4)
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(ctypes.byref(module), PTX)
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"fold")
cuda.cuMemAlloc_v2(ctypes.byref(address), size)
cuda.cuMemcpyHtoD_v2(address, ctypes.byref(word), size)
for steps in (ctypes.c_uint32(3), ctypes.c_uint32(1000)):
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(address), ctypes.addressof(steps))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    cuda.cuMemcpyDtoH_v2(ctypes.byref(word), address, size)
    print(word.value)
