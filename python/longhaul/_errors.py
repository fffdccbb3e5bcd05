"""The package's exceptions."""


class Error(RuntimeError):
    """longhaul could not do what was asked."""

    __module__ = "longhaul"


class TooLate(Error):
    """CUDA had started in this process before `protect()` was called."""

    __module__ = "longhaul"


class NoDevice(Error):
    """There is no CUDA driver."""

    __module__ = "longhaul"


class Cancelled(BaseException):
    """GPU work was cancelled, so its results are incomplete. GPU memory is still usable.

    Like KeyboardInterrupt it is no Exception, so that a loop which retries after errors does not swallow it.
    """

    __module__ = "longhaul"


class TimedOut(Cancelled, TimeoutError):
    """A time limit cancelled the work."""

    __module__ = "longhaul"


class Interrupted(Cancelled, KeyboardInterrupt):
    """Ctrl-C, or a notebook's interrupt, cancelled the work."""

    __module__ = "longhaul"
