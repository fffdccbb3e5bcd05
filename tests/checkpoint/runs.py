"""Runs a program under `longhaul run --checkpoint`, and follows what it logs of its checkpoints."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from dataclasses import dataclass

PATIENCE_S = 120  # Only a failing run takes this long.
EVENT = re.compile(r"checkpoint: (?:(taking|saved|restored) )?work (\d+)(?: at (\d+) ns)?(, writing)?")


@dataclass
class Event:
    kind: str  # "gap" is a moment at which it could save, and "writing" one at which it is still doing so.
    work: int
    seconds: float


class Run:
    def __init__(self, command, **options):
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {**os.environ, "LONGHAUL_LOG": "debug", **options.pop("env", {})}
        self.process = subprocess.Popen(
            command,
            stdout=self.output,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,
            **options,
        )
        # So that it cannot run far ahead of what has been read.
        fcntl.fcntl(self.process.stderr, fcntl.F_SETPIPE_SZ, 4096)
        self.alarm = threading.Timer(PATIENCE_S, self.signal_all, [signal.SIGKILL])
        self.alarm.daemon = True
        self.alarm.start()
        self.events = []
        self.messages = ""

    def next_event(self, message=None):
        """None once the run has ended, or has printed a line that holds `message`."""
        while line := self.process.stderr.readline().decode(errors="replace"):
            if found := EVENT.search(line):
                kind = found[1] or ("writing" if found[4] else "gap")
                self.events.append(Event(kind, int(found[2]), int(found[3] or 0) / 1e9))
                return self.events[-1]
            if not line.startswith("longhaul: debug:"):
                self.messages += line
                if message and message in line:
                    break
        return None

    def until(self, *kinds):
        while (event := self.next_event()) and event.kind not in kinds:
            pass
        return event

    def until_message(self, part):
        while self.next_event(part):
            pass
        return self.messages

    def first(self, kind):
        return next((event for event in self.events if event.kind == kind), None)

    def signal_all(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def finish(self):
        self.until()
        with self.process, self.output:
            self.code = self.process.wait()
            self.output.seek(0)
            self.out = self.output.read().decode()
        self.alarm.cancel()
        return self

    def check_interval(self, interval_s):
        """It saved no later than at the first gap after each interval, unless it was still writing."""
        last = 0
        events = [event for event in self.events if event.kind != "saved"]
        for event, following in itertools.pairwise(events):
            if event.kind in ("taking", "restored"):
                last = event.seconds
            elif event.kind == "gap" and event.seconds - last > interval_s + 1e-6:
                assert following.kind == "taking", f"no checkpoint at {event}, with the last at {last} s"


def inspect(longhaul, folder):
    """None if there is no checkpoint."""
    result = subprocess.run([longhaul, "inspect", "--json", folder], capture_output=True, check=False)
    assert result.returncode == 0 or not re.search(b"damaged", result.stderr), result.stderr
    return json.loads(result.stdout) if result.returncode == 0 else None
