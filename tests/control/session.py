"""Runs guest.py under `longhaul run` on the CPU device, and looks at it from outside."""

import contextlib
import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
import unittest
from pathlib import Path

from screen import Screen

LONGHAUL = os.environ["LONGHAUL"]
PATIENCE_S = 30  # Only a failing test waits this long.
ENDLESS = 2**62


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Terminal:
    """A real pseudo-terminal, with a Screen behind it."""

    def __init__(self, rows, columns):
        self.master, self.slave = os.openpty()
        self.screen = Screen(rows, columns)
        self.raw = ""
        self.resize(rows)

    def resize(self, rows):
        self.screen.grow(rows)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, self.screen.columns, 0, 0))

    def read(self):
        while select.select([self.master], [], [], 0)[0]:
            text = os.read(self.master, 1 << 16).decode()
            self.raw += text
            self.screen.feed(text)
        return self.screen

    def close(self):
        os.close(self.master)
        os.close(self.slave)


class Guest:
    def __init__(self, case, options, terminal, wrapper, prelude=None):
        """With a `prelude`, Python executes that first, and there is no `longhaul run`."""
        reader, writer = os.pipe()
        self.log = case.folder / f"stderr-{len(list(case.folder.iterdir()))}"
        program = [*wrapper, sys.executable, "-S", Path(__file__).with_name("guest.py"), str(writer)]
        slicing = [] if "--slice" in options else ["--slice", "2ms"]
        command = [LONGHAUL, "run", "--device", "cpu", *slicing, *options, "--", *program]
        if prelude:
            source = f"{prelude}\n__file__ = {str(program[-2])!r}\nexec(open(__file__).read())"
            command = [sys.executable, "-BS", "-c", source, program[-1]]
        with self.log.open("w") as log:
            self.run = subprocess.Popen(
                command,
                env=case.environment,
                stdin=subprocess.PIPE,
                stdout=terminal.slave if terminal else None,
                stderr=terminal.slave if terminal else log,
                pass_fds=[writer],
                start_new_session=True,
                preexec_fn=terminal and (lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0)),
            )
        os.close(writer)
        self.answers = os.fdopen(reader, "rb", buffering=0)
        case.addCleanup(self.close)
        self.pid = self.answer()

    def has_answer(self, wait_s=0):
        return bool(select.select([self.answers], [], [], wait_s)[0])

    def answer(self):
        assert self.has_answer(PATIENCE_S) and (line := self.answers.readline()), self.log.read_text()
        return json.loads(line)

    def send(self, cell):
        self.run.stdin.write(cell.encode() + b"\n")
        self.run.stdin.flush()

    def __call__(self, cell):
        self.send(cell)
        return self.answer()

    def finish(self):
        """The exit code and stderr."""
        self.run.stdin.close()
        return self.run.wait(PATIENCE_S), self.log.read_text()

    def close(self):
        if self.run.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.run.pid, signal.SIGKILL)
        self.run.stdin.close()
        self.run.wait()
        self.answers.close()


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.runs_folder = self.folder / f"longhaul-{os.geteuid()}"
        self.environment = os.environ | {
            "LONGHAUL_RUNTIME_DIR": folder.name,
            "TERM": "xterm",
            "NO_COLOR": "",
            "ASAN_OPTIONS": "detect_leaks=0",  # Python's are not ours.
        }

    def start(self, *options, terminal=None, wrapper=(), prelude=None):
        return Guest(self, options, terminal, wrapper, prelude)

    def terminal(self, rows=8, columns=100):
        terminal = Terminal(rows, columns)
        self.addCleanup(terminal.close)
        return terminal

    def longhaul(self, *arguments, code=0):
        """Its stdout, or its stderr if it should fail."""
        command = [LONGHAUL, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=PATIENCE_S
        )
        self.assertEqual(done.returncode, code, done.stdout + done.stderr)
        return done.stderr if code else done.stdout

    def runs(self):
        return json.loads(self.longhaul("status", "--json"))["runs"]

    def kernel(self, name, **wanted):
        """Waits until `status` shows it with these fields."""

        def matches(kernel):
            return (wanted | {"name": name}).items() <= kernel.items()

        return wait_for(lambda: [k for run in self.runs() for k in run["kernels"] if matches(k)])[0]

    def wait_until_held(self):
        """Waits until the paused run holds a job or a launch, and has nothing on the device."""

        def holds(run):
            return run["held_launches"] or any(kernel["state"] == "paused" for kernel in run["kernels"])

        wait_for(lambda: holds(self.runs()[0]))
        self.longhaul("pause")
