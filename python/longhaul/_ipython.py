"""`%load_ext longhaul`, which protects the interpreter and shows each cell's progress."""

from __future__ import annotations

from typing import Any

from ._blocks import Block
from ._progress import Watcher
from ._protect import protect

_watcher = Watcher()


def _before_cell(_info: object = None) -> None:
    _watcher.stop()
    _watcher.start()


def _after_cell(result: Any = None) -> None:
    _watcher.stop()
    # The user has seen the interrupt, so its error must not fail the next cell too.
    if isinstance(error := getattr(result, "error_in_exec", None), KeyboardInterrupt):
        Block().settle(error)


def load_ipython_extension(shell: Any) -> None:
    protect()
    shell.events.register("pre_run_cell", _before_cell)
    shell.events.register("post_run_cell", _after_cell)


def unload_ipython_extension(shell: Any) -> None:
    """Stop showing progress. The interpreter stays protected."""
    shell.events.unregister("pre_run_cell", _before_cell)
    shell.events.unregister("post_run_cell", _after_cell)
    _watcher.stop()
