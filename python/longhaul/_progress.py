"""Shows the progress line, through tqdm where that is installed."""

from __future__ import annotations

import importlib
import shutil
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from . import _native
from ._blocks import Block
from ._data import status

_PERIOD_S = 0.2
# Away from a terminal, and without tqdm, only one update in this many is printed: one a minute.
_UPDATES_PER_LINE = 300


def progress(
    callback: Callable[[dict[str, Any]], object] | None = None, *, delay: float = 1
) -> AbstractContextManager[None]:
    """A block that shows the progress of its GPU work once it has lasted for `delay` seconds.

    With a `callback` it shows nothing, and calls that with `status()` five times a second, on another thread.
    """
    if not 0 <= delay <= threading.TIMEOUT_MAX:
        raise ValueError(f"the delay must be a number of seconds, not {delay!r}")
    return _ProgressBlock(Watcher(callback, delay))


class _Line:
    """One line on stderr, or one of tqdm's bars, which in Jupyter is a widget."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._updates = 0
        self._redraws = bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
        self._width = 0
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # It warns if it must do without widgets.
                self._tqdm = importlib.import_module("tqdm.auto").tqdm
        except ImportError:
            self._tqdm = None

    def __call__(self, run: dict[str, Any]) -> None:
        text = _native.describe(_native.PROGRESS)
        fraction = next((kernel["fraction"] for kernel in run["kernels"] if kernel["elapsed_s"] >= 1), None)
        if self._tqdm:
            layout = "{desc}" if fraction is None else "{desc} |{bar}|"
            if self._bar is None:
                self._bar = self._tqdm(desc=text, total=1, bar_format=layout, leave=False)
            self._bar.n, self._bar.bar_format = fraction or 0, layout
            self._bar.set_description_str(text)
        elif self._redraws:
            columns = 120 if "ipykernel" in sys.modules else shutil.get_terminal_size().columns - 1
            self._redraw(text[:columns])
        elif self._updates % _UPDATES_PER_LINE == 0:
            print(f"longhaul: {text}", file=sys.stderr, flush=True)
        self._updates += 1

    def _redraw(self, text: str) -> None:
        print(f"\r{text:{self._width}}", end="" if text else "\r", file=sys.stderr, flush=True)
        self._width = len(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._width:
            self._redraw("")


class Watcher:
    """A thread that reports from the time when there is GPU work."""

    def __init__(self, callback: Callable[[dict[str, Any]], object] | None = None, delay: float = 1) -> None:
        self._callback = callback
        self._delay = delay
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        self._stopped.clear()
        arguments = (self._callback or _Line(), status()["launches"])
        thread = threading.Thread(target=self._watch, args=arguments, name="longhaul", daemon=True)
        thread.start()
        self._thread = thread

    def stop(self) -> None:
        self._stopped.set()
        if self._thread:
            self._thread.join()
        self._thread = None

    def _watch(self, show: Callable[[dict[str, Any]], object], launches: int) -> None:
        wait, has_work = self._delay, False
        while not self._stopped.wait(wait):
            run, wait = status(), _PERIOD_S
            has_work = has_work or run["launches"] > launches or run["kernels"] or run["held_launches"]
            if has_work:
                show(run)
        if isinstance(show, _Line):
            show.close()


class _ProgressBlock(Block):
    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def begin(self) -> None:
        self._watcher.start()

    def end(self) -> None:
        self._watcher.stop()
