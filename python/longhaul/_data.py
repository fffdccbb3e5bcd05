"""The functions that return plain data: dictionaries and lists, as the commands' JSON has them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any, cast

from . import _native
from ._errors import Error
from ._protect import protect, uses_cpu_device
from ._tree import root


def _ask(*arguments: str) -> dict[str, Any]:
    """Run a command in another process, so that CUDA does not start in this one."""
    environment = dict(os.environ)
    if uses_cpu_device():
        search = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
        folders = [str(_native.cpu_device_folder()), environment.get(search)]
        environment[search] = os.pathsep.join(filter(None, folders))
    program = root() / "bin" / "longhaul"
    try:
        done = subprocess.run(
            [program, *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise Error(f"cannot run {program}: {error.strerror}. Install longhaul again") from None
    if done.returncode != 0:
        message = done.stderr.decode(errors="replace").strip().removeprefix("longhaul: ")
        raise Error(message or f"`longhaul {arguments[0]}` ended with code {done.returncode}")
    return cast("dict[str, Any]", json.loads(done.stdout))


def doctor() -> dict[str, Any]:
    """Return what `longhaul doctor --json` prints: the watchdogs, a verdict and the next step."""
    return _ask("doctor", "--json")


def devices() -> list[dict[str, Any]]:
    """Return the GPUs that CUDA sees, in its order, each with its name, UUID and watchdog."""
    visible = [gpu for gpu in doctor()["gpus"] if gpu["cuda_index"] is not None]
    return sorted(visible, key=lambda gpu: gpu["cuda_index"])


def inspect(
    path: str | os.PathLike[str], *, gpu: str = "auto", kernel: str | None = None, allow: str | None = None
) -> dict[str, Any]:
    """Return what `longhaul inspect --json` prints: a file's kernels, and whether each can be sliced."""
    options = {"gpu": gpu, "kernel": kernel, "allow": allow}
    given = [f"--{name}={value}" for name, value in options.items() if value]
    return _ask("inspect", "--json", *given, os.path.abspath(path))


def report() -> dict[str, Any]:
    """Return what `longhaul run --report` would write now: each kernel's method, launches and times."""
    protect()
    return cast("dict[str, Any]", json.loads(_native.describe(_native.REPORT)))


def status() -> dict[str, Any]:
    """Return this run as `longhaul status --json` shows it, with this process's long kernels."""
    protect()
    return cast("dict[str, Any]", json.loads(_native.describe(_native.STATUS)))
