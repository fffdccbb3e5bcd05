"""A CUDA program that works like a notebook's kernel: it evaluates each line of stdin as a cell, takes SIGINT
only during a cell, and writes each value to the descriptor in argv[1]. It checks no errors."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
libc = ctypes.CDLL(None)
libc.signal.argtypes = [ctypes.c_int, ctypes.c_void_p]
context, module, memory = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(ctypes.byref(module), Path(__file__).with_name("kernels.ptx").read_bytes())
cuda.cuMemHostAlloc(ctypes.byref(memory), ctypes.c_size_t(64), 2)
words = (ctypes.c_uint64 * 8).from_address(memory.value)
words[:] = [0] * 8
put = words.__setitem__
sync = cuda.cuCtxSynchronize
cell_handler = signal.default_int_handler


def launch(name, count=1, word=0, own_stream=False, stream=None):
    function, stream = ctypes.c_void_p(), stream or ctypes.c_void_p()
    cuda.cuModuleGetFunction(ctypes.byref(function), module, name.encode())
    if own_stream:
        cuda.cuStreamCreate(ctypes.byref(stream), 1)
    values = [ctypes.c_uint64(memory.value + 8 * word), ctypes.c_uint64(count)]
    arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
    return cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)


def graph_of(name):
    """Returns a function that launches a graph of the kernel."""
    stream, graph, executable = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuStreamCreate(ctypes.byref(stream), 1)
    cuda.cuStreamBeginCapture_v2(stream, 0)
    launch(name, stream=stream)
    cuda.cuStreamEndCapture(stream, ctypes.byref(graph))
    cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_uint64(0))
    return lambda: cuda.cuGraphLaunch(executable, None)


def steps(step):
    """Repeats the step until word 7 is set or a call fails. Returns the good steps and the error."""
    count = 0
    while not words[7]:
        if error := step() or sync():
            return count, error
        count += 1
        time.sleep(0.001)
    return count, 0


def in_background(work):
    """Returns a function that waits for the work's result."""
    results = []
    thread = threading.Thread(
        target=lambda: results.append(cuda.cuCtxSetCurrent(context) or work()), daemon=True
    )
    thread.start()
    return lambda: thread.join() or results[0]


def check(error):
    """Raises as a front end does."""
    if error:
        raise RuntimeError(error)


def attempt(source):
    """Executes statements, and returns the name of what they raise."""
    try:
        exec(source, globals())
    except BaseException as error:
        return type(error).__name__


def device_word(value=None, address=ctypes.c_uint64()):  # noqa: B008
    """Stores to, or loads from, a word of device memory."""
    word = ctypes.c_uint64(value or 0)
    if value is None:
        return cuda.cuMemcpyDtoH_v2(ctypes.byref(word), address, ctypes.c_size_t(8)), word.value
    cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(8))
    return cuda.cuMemcpyHtoD_v2(address, ctypes.byref(word), ctypes.c_size_t(8))


def handler_address():
    action = (ctypes.c_uint64 * 32)()
    libc.sigaction(signal.SIGINT, None, action)
    return action[0]


def say(value):
    os.write(int(sys.argv[1]), json.dumps(value).encode() + b"\n")


signal.alarm(120)  # A failed test leaves no kernel spinning.
signal.signal(signal.SIGINT, signal.SIG_IGN)
say(os.getpid())
for cell in sys.stdin:
    try:
        signal.signal(signal.SIGINT, cell_handler)
        result = eval(cell)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        result = "KeyboardInterrupt"
    say(result)
