"""The steps that the programs of test_callers.py are made of."""

import _ctypes
import ctypes
import os

BUILD = os.environ["LONGHAUL_BUILD"]
INTERPOSER = f"{BUILD}/lib/longhaul/liblonghaul_interpose.so"
DRIVER = f"{BUILD}/lib/longhaul/cpu/libcuda.so.1"
FOLDER = f"{BUILD}/tests/interpose"


def load(kind: str, flags: int = 0) -> ctypes.CDLL:
    library = ctypes.CDLL(f"{FOLDER}/lib{kind}_caller.so", flags)
    library.launch.restype = ctypes.c_uint64
    library.print_result.argtypes = [ctypes.c_uint64]
    return library


def load_deep(kind: str) -> ctypes.CDLL:
    return load(kind, os.RTLD_DEEPBIND)


def work(launcher: ctypes.CDLL, reader: ctypes.CDLL | None = None) -> None:
    (reader or launcher).print_result(launcher.launch())


def attach(interposer: str = INTERPOSER) -> None:
    print(["too late", "attached", "already attached"][ctypes.CDLL(interposer).longhaul_attach()], flush=True)


def open_and_close(path: str, times: int) -> None:
    for _ in range(times):
        _ctypes.dlclose(_ctypes.dlopen(path))
