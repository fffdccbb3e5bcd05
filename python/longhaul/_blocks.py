"""The context managers that limit GPU work, and that turn a cancel into an exception."""

from __future__ import annotations

import signal
import sys
import threading
import time
from contextlib import AbstractContextManager
from datetime import timedelta
from types import TracebackType

from . import _native
from ._errors import Cancelled, Error, Interrupted, TimedOut
from ._interrupts import Deferral
from ._protect import protect

_POLL_NS = 20_000_000

_lock = threading.Lock()
_open: list[Block] = []
_thread = threading.local()  # Its `told` is the count of cancels of which the thread has been told.


def cancellable() -> AbstractContextManager[None]:
    """A block that raises Cancelled if any GPU work is cancelled meanwhile, whatever the front end raised.

    Leaving it waits for the sliced kernels that have been launched. The other blocks do all this too.
    """
    return Block()


def timeout(seconds: float | timedelta) -> AbstractContextManager[None]:
    """A block whose GPU work is cancelled after this long, which raises TimedOut. Host code goes on."""
    if isinstance(seconds, timedelta):
        seconds = seconds.total_seconds()
    if not seconds > 0:
        raise ValueError(f"a timeout must be above zero, not {seconds!r}")
    return Block(seconds=seconds)


def duty(share: float) -> AbstractContextManager[None]:
    """A block that uses the GPU for only this share of the time, from 0.001 to 1."""
    if not 0.001 <= share <= 1:
        raise ValueError(f"a duty must be from 0.001 to 1, such as 0.5 for half of the time, not {share!r}")
    return Block(share=share)


def cancel() -> None:
    """Cancel the sliced kernels that have been launched, or else the next launch. Any thread may call it."""
    protect()
    _native.cancel()


def _apply_limits() -> None:
    """The strictest limits of all open blocks hold, for the whole process. Call it with the lock held."""
    left = min((block.deadline for block in _open), default=float("inf")) - time.monotonic()
    share = min((block.share for block in _open), default=1)
    _native.limit(int(min(max(left, 0) * 1e9, _native.FOREVER)), share)


def _other_threads() -> list[int]:
    """These are told of their own cancelled work. The threads of a front end work for the block instead."""
    own = threading.get_native_id()
    return [
        thread.native_id for thread in threading.enumerate() if thread.native_id and thread.native_id != own
    ]


class Block:
    def __init__(self, seconds: float = float("inf"), share: float = 1) -> None:
        self.share = share
        self.deadline = float("inf")
        self._seconds = seconds
        self._cancels = 0
        self._mark = 0  # The work that is launched after this mark is the block's own.
        self._deferral: Deferral | None = None

    def begin(self) -> None:
        """A subclass starts its own work here."""

    def end(self) -> None:
        """A subclass ends it here, even if begin() has failed."""

    def __enter__(self) -> None:
        protect()
        if self in _open:
            raise Error("this block is open already; make another for a nested `with`")
        self._cancels, _ = _native.cancels()
        self._mark = _native.mark()
        self._deferral = None
        try:
            handler = signal.getsignal(signal.SIGINT)
            if threading.current_thread() is threading.main_thread() and callable(handler):
                self._deferral = Deferral(handler, Block.__exit__.__code__, sys._getframe(1))
                signal.signal(signal.SIGINT, self._deferral)
            with _lock:
                self.deadline = time.monotonic() + self._seconds
                _open.append(self)
                _apply_limits()
            self.begin()
        except BaseException:
            self._close()
            raise

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            outcome = self.settle(error)
        finally:
            self._close()
        outcome = self._deliver_interrupt() or outcome
        if outcome is not None and outcome is not error:
            raise outcome from error

    def _deliver_interrupt(self) -> BaseException | None:
        return self._deferral.deliver() if self._deferral else None

    def _has_lost_work(self) -> bool:
        count, _ = _native.cancels()
        return count > max(self._cancels, getattr(_thread, "told", 0))

    def settle(self, error: BaseException | None) -> BaseException | None:
        """Wait for the block's kernels, and return the exception with which it ends."""
        ticket, has_asked = 0, False
        while True:
            error = self._deliver_interrupt() or error
            if error is not None and not has_asked:
                # After any other error the kernels go on, as they would without the block.
                is_new_interrupt = isinstance(error, KeyboardInterrupt) and not isinstance(error, Cancelled)
                if not is_new_interrupt and not self._has_lost_work():
                    return error
                cause = _native.cancels()[1]
                _native.cancel(for_interrupt=is_new_interrupt)
                has_asked = True
            if not (ticket := _native.wait(_POLL_NS, ticket)):
                break
        if not has_asked:
            if not self._has_lost_work():
                return None
            cause = _native.cancels()[1]
        error = self._deliver_interrupt() or error
        has_lost_work, (count, _) = self._has_lost_work(), _native.cancels()
        # The loss of older work stays news for the enclosing blocks.
        if not _native.forget_cancels(self._mark, _other_threads()):
            _thread.told = count
        if not has_lost_work:
            return error
        if isinstance(error, KeyboardInterrupt) or cause == _native.BY_INTERRUPT:
            return Interrupted("an interrupt cancelled the GPU work, so its results are incomplete")
        if cause == _native.BY_TIME:
            return TimedOut("the GPU work ran out of time, so its results are incomplete")
        return Cancelled("the GPU work was cancelled, so its results are incomplete")

    def _close(self) -> None:
        with _lock:
            if self in _open:
                _open.remove(self)
            _apply_limits()
        try:
            self.end()
        finally:
            if self._deferral and signal.getsignal(signal.SIGINT) is self._deferral:
                signal.signal(signal.SIGINT, self._deferral.handler)
