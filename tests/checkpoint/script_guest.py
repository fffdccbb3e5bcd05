"""What the tests' small Python programs share: one word on the device, and a kernel that folds it."""

import ctypes
import os
import signal

PTX = """.version 7.0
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
}
"""
cuda = ctypes.CDLL("libcuda.so.1")
word = ctypes.c_void_p()


def call(name, *arguments):
    result = getattr(cuda, name)(*arguments)
    assert result == 0, f"{name} gave {result}"


def make(name, *arguments):
    made = ctypes.c_void_p()
    call(name, ctypes.byref(made), *arguments)
    return made


def start():
    call("cuInit", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
    word.value = make("cuMemAlloc_v2", ctypes.c_size_t(8)).value
    send(5)


def load(ptx=PTX):
    return make("cuModuleLoadData", ptx.encode())


def function(module, name="fold"):
    return make("cuModuleGetFunction", module, name.encode())


def variable(module, name):
    return make("cuModuleGetGlobal_v2", None, module, name.encode())


def send(value, to=word):
    call("cuMemcpyHtoD_v2", to, ctypes.byref(ctypes.c_uint32(value)), ctypes.c_size_t(4))


def receive(source=word):
    value = ctypes.c_uint32()
    call("cuMemcpyDtoH_v2", ctypes.byref(value), source, ctypes.c_size_t(4))
    return value.value


def launch(kernel, *values, stream=None):
    arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)


def fold(kernel, steps=3):
    launch(kernel, word, ctypes.c_uint32(steps))


def halt(place="here"):
    """Saves and stops if $STOP names this place. Kills the program if $KILL does, and waits if $WAIT does."""
    if os.environ.get("KILL") == place:
        os.kill(os.getpid(), signal.SIGKILL)
    if os.environ.get("STOP") == place:
        os.kill(os.getpid(), signal.SIGTERM)
    while place in (os.environ.get("STOP"), os.environ.get("WAIT")):
        signal.pause()
