"""Launches generated kernels for generated.py, and prints `SEED` before each and `SEED DIGEST` after it.

    generated_guest.py REPEATS CUBIN...

Beside SEED.cubin lies SEED.ptx, with the kernel's `// launch:` line. The digest is `unstable` if runs differ.
"""

import ctypes
import hashlib
import random
import re
import struct
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

WAVES = 5
OUTPUT_BYTES = 1 << 16
INPUT_BYTES = 4096
# So much dynamic shared memory makes a wave small.
SHARED_BYTES = 100 << 10
MULTIPROCESSORS, MOST_DYNAMIC_SHARED_BYTES, NOT_FOUND = 16, 8, 500

cuda = ctypes.CDLL("libcuda.so.1")


def call(function, *arguments):
    if error := getattr(cuda, function)(*arguments):
        sys.exit(f"{function} gave error {error}")


def allocate(size):
    address = c_uint64()
    call("cuMemAlloc_v2", byref(address), c_size_t(size))
    return address, size


def write(memory, data):
    call("cuMemcpyHtoD_v2", memory[0], data, c_size_t(memory[1]))


def read(memory):
    data = ctypes.create_string_buffer(memory[1])
    call("cuMemcpyDtoH_v2", data, memory[0], c_size_t(memory[1]))
    return data.raw


def noise(size):
    return random.Random(size).randbytes(size)


def variables(module, names):
    """ptxas drops a variable that nothing uses."""
    for name in names:
        address, size = c_uint64(), c_size_t()
        if cuda.cuModuleGetGlobal_v2(byref(address), byref(size), module, name.encode()) != NOT_FOUND:
            yield address, size.value


def choose_grid(kernel, shape, threads):
    """Widens the kernel's own grid along x to several waves."""
    multiprocessors, resident = c_int(), c_int()
    call("cuDeviceGetAttribute", byref(multiprocessors), MULTIPROCESSORS, 0)
    call(
        "cuOccupancyMaxActiveBlocksPerMultiprocessor",
        byref(resident),
        kernel,
        threads,
        c_size_t(SHARED_BYTES),
    )
    x, y, z = shape
    return x + WAVES * multiprocessors.value * resident.value // (y * z), y, z


def run(cubin, repeats, output, inputs):
    with cubin.with_suffix(".ptx").open() as ptx:
        launch = {key: value.split(",") for key, value in re.findall(r"(\w+)=(\S+)", ptx.readline())}
    module, kernel = c_void_p(), c_void_p()
    call("cuModuleLoadData", byref(module), cubin.read_bytes())
    call("cuModuleGetFunction", byref(kernel), module, f"k{cubin.stem}".encode())
    call("cuFuncSetAttribute", kernel, MOST_DYNAMIC_SHARED_BYTES, SHARED_BYTES)
    block = list(map(int, launch["block"]))
    grid = choose_grid(kernel, map(int, launch["grid"]), block[0] * block[1] * block[2])
    words = struct.pack(f"{len(launch['args'])}I", *map(int, launch["args"]))
    blob = ctypes.create_string_buffer(words + noise(64))
    arguments = (c_void_p * 3)(*map(ctypes.addressof, (output[0], inputs[0], blob)))
    outputs = [output, *variables(module, ["totals"])]
    digests = set()
    for _ in range(repeats):
        for variable in variables(module, launch["host_writes"]):
            write(variable, noise(variable[1]))
        for memory in outputs:
            write(memory, bytes(memory[1]))
        call("cuLaunchKernel", kernel, *grid, *block, SHARED_BYTES, None, arguments, None)
        digests.add(hashlib.sha256(b"".join(map(read, outputs))).hexdigest()[:16])
    call("cuModuleUnload", module)
    return digests.pop() if len(digests) == 1 else "unstable"


def main():
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    output, inputs = allocate(OUTPUT_BYTES), allocate(INPUT_BYTES)
    write(inputs, noise(INPUT_BYTES))
    for cubin in map(Path, sys.argv[2:]):
        print(cubin.stem, flush=True)
        print(cubin.stem, run(cubin, int(sys.argv[1]), output, inputs), flush=True)


if __name__ == "__main__":
    main()
