"""The driver, called by name as Julia calls it."""

import ctypes

import numpy as np
from common import START

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    error = getattr(driver, name)(*arguments)
    assert error == 0, f"{name} failed with {error}"


def start():
    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)


def architecture():
    major, minor = ctypes.c_int(), ctypes.c_int()
    call("cuDeviceGetAttribute", ctypes.byref(major), 75, 0)
    call("cuDeviceGetAttribute", ctypes.byref(minor), 76, 0)
    return f"sm_{major.value}{minor.value}"


def upload():
    pointer = ctypes.c_void_p()
    call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(START.nbytes))
    call("cuMemcpyHtoD_v2", pointer, START.ctypes, ctypes.c_size_t(START.nbytes))
    return pointer


def download(pointer):
    x = np.empty_like(START)
    call("cuCtxSynchronize")
    call("cuMemcpyDtoH_v2", x.ctypes, pointer, ctypes.c_size_t(x.nbytes))
    return x
