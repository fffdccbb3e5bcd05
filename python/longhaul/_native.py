"""The C API of include/longhaul/process.h, through ctypes."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from pathlib import Path

from ._errors import Error, NoDevice, TooLate
from ._tree import root

STRICT, TIMED, QUIET, CPU_DEVICE = 1, 2, 4, 8
ON_REQUEST, BY_INTERRUPT, BY_TIME = range(3)
STATUS, PROGRESS, REPORT = range(3)
FOREVER = 2**64 - 1

_INVALID, _NO_DEVICE, _TOO_LATE = 1, 2, 9

if sys.platform == "win32":
    _FOLDER, _RUNTIME, _DRIVER, _CUDART = "bin", "longhaul_runtime.dll", "nvcuda.dll", "cudart64_13.dll"
else:
    _FOLDER, _RUNTIME = "lib/longhaul", "liblonghaul_runtime.so"
    _DRIVER, _CUDART = "libcuda.so.1", "libcudart.so.13"

_SetVariable = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
_Receive = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)


class _Config(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("slice", ctypes.c_char_p),
        ("allow", ctypes.c_char_p),
        ("command", ctypes.c_char_p),
        ("set_variable", _SetVariable),
        ("user", ctypes.c_void_p),
    ]


def _find_loaded(name: str) -> ctypes.CDLL | None:
    if sys.platform == "win32":
        find = ctypes.WinDLL("kernel32").GetModuleHandleW
        find.restype = ctypes.c_void_p
        handle = find(name)
        return ctypes.CDLL(name, handle=handle) if handle else None
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return None


def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise Error(
            f"cannot load {path}: {error}. Install longhaul again, or set LONGHAUL_ROOT to a build folder"
        ) from None


@functools.cache
def _library() -> ctypes.CDLL:
    """Load the runtime, which hooks CUDA if that has not started. A process may have only one copy of it."""
    library = _find_loaded(_RUNTIME) or _load(root() / _FOLDER / _RUNTIME)
    if not hasattr(library, "longhaul_process_protect"):
        raise Error("this process has loaded the library of an older longhaul; upgrade that too")
    library.longhaul_last_error.restype = ctypes.c_char_p
    return library


def _check(status: int) -> None:
    if status == 0:
        return
    message = _library().longhaul_last_error().decode(errors="replace")
    if status == _TOO_LATE:
        raise TooLate(
            f"it is too late to protect this process: {message}. Call longhaul.protect() before the first "
            "use of CUDA, in a notebook after restarting its kernel; or use `longhaul run -- python ...`"
        )
    if status == _NO_DEVICE:
        raise NoDevice(f'no usable GPU: {message}. To run without one, call longhaul.protect(device="cpu")')
    raise (ValueError if status == _INVALID else Error)(message)


def cpu_device_folder() -> Path:
    return root() / _FOLDER / "cpu"


def load_cpu_device() -> None:
    """Load the stand-ins for the driver and the runtime, which from then on answer for those names."""
    driver = _find_loaded(_DRIVER)
    if driver and driver._handle != _load(cpu_device_folder() / _DRIVER)._handle:
        raise TooLate(
            "it is too late to choose the CPU device: another CUDA driver is loaded already. "
            "Call longhaul.protect() before importing anything that uses CUDA"
        )
    for name in (_DRIVER, _CUDART):
        _load(cpu_device_folder() / name)


def protect(flags: int, slice: str | None, allow: str | None, command: str) -> dict[str, str]:
    """Return the variables to set for the front ends."""
    variables: dict[str, str] = {}
    note = _SetVariable(lambda name, value, _: variables.update({os.fsdecode(name): os.fsdecode(value)}))
    texts = [None if text is None else os.fsencode(text) for text in (slice, allow, command)]
    config = _Config(ctypes.sizeof(_Config), flags, *texts, note)
    _check(_library().longhaul_process_protect(ctypes.byref(config)))
    return variables


def limit(timeout_ns: int, duty: float) -> None:
    _check(_library().longhaul_process_limit(ctypes.c_uint64(timeout_ns), ctypes.c_double(duty)))


def set_first_interrupt_cancels(cancels: bool) -> None:
    _check(_library().longhaul_process_first_interrupt_cancels(int(cancels)))


def cancel(for_interrupt: bool = False) -> None:
    _check(_library().longhaul_process_cancel(int(for_interrupt)))


def wait(timeout_ns: int, ticket: int) -> int:
    """Return 0 if the jobs have ended, and otherwise the ticket with which to go on waiting."""
    value = ctypes.c_uint64(ticket)
    _check(_library().longhaul_process_wait(ctypes.c_uint64(timeout_ns), ctypes.byref(value)))
    return value.value


def cancels() -> tuple[int, int]:
    """Return how many jobs and launches have been cancelled, and the cause of the last."""
    count, cause = ctypes.c_uint32(), ctypes.c_int32()
    _check(_library().longhaul_process_cancels(ctypes.byref(count), ctypes.byref(cause)))
    return count.value, cause.value


def mark() -> int:
    value = ctypes.c_uint64()
    _check(_library().longhaul_process_mark(ctypes.byref(value)))
    return value.value


def forget_cancels(since: int, other_threads: list[int]) -> bool:
    """Withdraw the errors of the work since the mark. Return whether older work keeps one."""
    threads = (ctypes.c_uint64 * len(other_threads))(*other_threads)
    keeps_older = ctypes.c_int32()
    _check(
        _library().longhaul_process_forget_cancels(
            ctypes.c_uint64(since), threads, ctypes.c_uint64(len(threads)), ctypes.byref(keeps_older)
        )
    )
    return bool(keeps_older.value)


def describe(what: int) -> str:
    # A Python function as the callback would lose a KeyboardInterrupt that came while it ran.
    texts: dict[bytes, None] = {}
    _check(_library().longhaul_process_describe(what, _Receive(texts.setdefault), None))
    return next(iter(texts)).decode(errors="replace")
