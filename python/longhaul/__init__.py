"""Runs long CUDA kernels as many short launches. Call `protect()` before the first use of CUDA.

docs/python-api.md is the reference.
"""

from ._blocks import cancel, cancellable, duty, timeout
from ._data import devices, doctor, inspect, report, status
from ._errors import Cancelled, Error, Interrupted, NoDevice, TimedOut, TooLate
from ._ipython import load_ipython_extension, unload_ipython_extension
from ._progress import progress
from ._protect import protect

__all__ = [
    "Cancelled",
    "Error",
    "Interrupted",
    "NoDevice",
    "TimedOut",
    "TooLate",
    "cancel",
    "cancellable",
    "devices",
    "doctor",
    "duty",
    "inspect",
    "load_ipython_extension",
    "progress",
    "protect",
    "report",
    "status",
    "timeout",
    "unload_ipython_extension",
]
