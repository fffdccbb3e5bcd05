"""Makes the running interpreter a run of longhaul's."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any, Literal

from . import _interrupts, _native
from ._errors import Error

_lock = threading.Lock()
_settings: dict[str, object] | None = None  # They are set once the interpreter is protected.


def protect(
    *,
    slice: str | None = None,
    device: Literal["gpu", "cpu"] | None = None,
    strict: bool = False,
    allow: str | None = None,
    timed: bool = False,
    quiet: bool = False,
) -> None:
    """Slice every kernel that this process launches from now on. Call it before the first use of CUDA.

    `slice`, `strict`, `allow` and `quiet` are the options of `longhaul run`. `device` defaults to
    $LONGHAUL_DEVICE, or else "gpu". `timed` times every launch for `report()`, which slows short ones.

    A later call does nothing, and may not ask for other settings. Under `longhaul run`, that run's settings
    hold. Raises TooLate if CUDA has started, and NoDevice if there is no driver.
    """
    global _settings
    given = {
        "slice": slice,
        "device": device,
        "strict": strict,
        "allow": allow,
        "timed": timed,
        "quiet": quiet,
    }
    for name in ("slice", "device", "allow"):
        if given[name] is not None and not isinstance(given[name], str):
            raise TypeError(f"{name} must be a string, as on the command line, not {given[name]!r}")
    with _lock:
        if _settings is not None:
            for name, value in given.items():
                if value and value != _settings[name]:
                    raise Error(
                        f"this process is protected already, with {name}={_settings[name]!r}; "
                        f"restart it to use {value!r}"
                    )
            return
        chosen = device or _default_device()
        if chosen not in ("gpu", "cpu"):
            raise ValueError(f'there is no device {chosen!r}; choose "gpu" or "cpu"')
        if chosen == "cpu" and not os.environ.get("LONGHAUL_RUN_FOLDER"):
            _native.load_cpu_device()
        flags = _native.STRICT * strict | _native.TIMED * timed | _native.QUIET * quiet
        flags |= _native.CPU_DEVICE * (chosen == "cpu")
        command = " ".join([os.path.basename(sys.executable or "python"), *sys.argv])
        _set_variables(_native.protect(flags, slice, allow, command))
        _interrupts.follow_handler()
        _settings = {**given, "device": chosen}


def _default_device() -> str:
    return os.environ.get("LONGHAUL_DEVICE") or "gpu"


def uses_cpu_device() -> bool:
    return (_settings["device"] if _settings else _default_device()) == "cpu"


def _set_variables(variables: dict[str, str]) -> None:
    """Set them, also in the front ends that have been imported and so have read them already."""
    os.environ.update(variables)
    if "NUMBA_CACHE_DIR" in variables and (numba := sys.modules.get("numba.core.config")):
        numba.reload_config()
    # CuPy 13 reads its variable at each compilation, and CuPy 14 at import.
    cache: Any = getattr(sys.modules.get("cupy.cuda.compiler"), "_kernel_cache_backend", None)
    if "CUPY_CACHE_DIR" in variables and hasattr(cache, "_cache_dir"):
        cache._cache_dir = variables["CUPY_CACHE_DIR"]
