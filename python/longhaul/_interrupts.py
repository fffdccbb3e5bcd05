"""What SIGINT does in a protected interpreter."""

from __future__ import annotations

import importlib
import signal
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from . import _native


class Deferral:
    """A SIGINT handler that calls the program's, except while a block is being left.

    An interrupt that cancels a kernel makes the blocked call raise its own error first. Python then runs the
    handler on entering the next function, which is a block's __exit__, and would skip all its cleaning up.
    Before 3.11 it does so even sooner, in the frame of the `with` statement, and __exit__ is never called.
    """

    def __init__(
        self, handler: Callable[[int, FrameType | None], Any], code: CodeType, owner: FrameType
    ) -> None:
        """`code` is that of __exit__, and `owner` is the frame of the `with` statement."""
        self.handler = handler
        self._code = code
        self._owner = id(owner)  # A reference would keep that frame's arrays alive.
        self._is_pending = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        caller = frame
        while caller and caller.f_code is not self._code:
            caller = caller.f_back
        trace = sys.exc_info()[2]
        has_just_raised = frame and trace and trace.tb_frame is frame and trace.tb_lasti == frame.f_lasti
        if caller or (has_just_raised and id(frame) == self._owner):
            self._is_pending = True
        else:
            self.handler(number, frame)

    def deliver(self) -> BaseException | None:
        """Call the handler if an interrupt was put off, and return what it raised."""
        if self._is_pending:
            self._is_pending = False
            try:
                self.handler(signal.SIGINT, None)
            except BaseException as error:
                return error
        return None


def _follow(handler: object) -> None:
    while isinstance(handler, Deferral):
        handler = handler.handler
    _native.set_first_interrupt_cancels(handler is signal.default_int_handler)


def follow_handler() -> None:
    """From now on, the first interrupt cancels whenever Python's default handler is the one in place.

    The runtime cannot tell Python's handlers apart, nor ask while a front end holds the GIL. So this wraps
    the function behind signal.signal(), which also reaches a module that has imported that name already.
    """
    module: Any = importlib.import_module("_signal")
    install = module.signal

    def install_and_follow(number: int, handler: object, /) -> object:
        previous = install(number, handler)
        if number == signal.SIGINT:
            _follow(handler)
        return previous

    module.signal = install_and_follow
    _follow(signal.getsignal(signal.SIGINT))
