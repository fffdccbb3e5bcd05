"""`%load_ext longhaul`, which protects the interpreter and shows each cell's progress."""

from __future__ import annotations

import sys
from typing import Any

from ._blocks import Block
from ._progress import Watcher
from ._protect import protect

_LOST = "longhaul: GPU work of this cell or an earlier one was cancelled, so its results are incomplete"

_watcher = Watcher()


def _before_cell(_info: object = None) -> None:
    _watcher.stop()
    _watcher.start()


def _after_cell(result: Any = None) -> None:
    _watcher.stop()
    if isinstance(error := getattr(result, "error_in_exec", None), KeyboardInterrupt):
        # The error of the cancelled work must not fail the next cell too, so the user is told here. The
        # traceback is not enough, because the work may be an earlier cell's.
        outcome = Block().settle(error)
        if outcome is not error:
            print(_LOST, file=sys.stderr, flush=True)


def load_ipython_extension(shell: Any) -> None:
    protect()
    shell.events.register("pre_run_cell", _before_cell)
    shell.events.register("post_run_cell", _after_cell)


def unload_ipython_extension(shell: Any) -> None:
    """Stop showing progress. The interpreter stays protected."""
    shell.events.unregister("pre_run_cell", _before_cell)
    shell.events.unregister("post_run_cell", _after_cell)
    _watcher.stop()
