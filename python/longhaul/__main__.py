"""The `longhaul` command that pip installs. It hands over to the program in the installed tree."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._tree import root

if sys.platform == "win32":
    import ctypes
    import subprocess

    PROGRAM = "bin/longhaul.exe"

    def _hand_over(command: list[str]) -> NoReturn:
        # Windows has no exec. The console sends Ctrl-C to the program too, which decides what it means.
        for interrupt in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(interrupt, lambda *_: None)
        # An exit code has 32 bits, and sys.exit() takes them as a signed number.
        sys.exit(ctypes.c_int32(subprocess.call(command, close_fds=False)).value)

else:
    PROGRAM = "bin/longhaul"

    def _hand_over(command: list[str]) -> NoReturn:
        # The user's program must not inherit what Python changed as it started: it ignores these two
        # signals, and sets LC_CTYPE in the C locale.
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        entries = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        os.execve(command[0], command, {name: value for name, _, value in entries if name})


def main() -> NoReturn:
    program = root() / PROGRAM
    try:
        _hand_over([str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"longhaul: cannot start {program}: {error}; install longhaul again, or check LONGHAUL_ROOT")


if __name__ == "__main__":
    main()
