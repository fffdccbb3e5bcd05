"""Runs a program under longhaul on the CPU device, and reads what the device reports."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ["LONGHAUL_BUILD"])
LONGHAUL = BUILD / "bin/longhaul"
PATIENCE_S = 60  # Only a run that hangs takes this long.


@dataclass
class Run:
    code: int | None  # This is None if the run hung.
    out: str
    messages: str

    @property
    def left(self):
        """How many objects of each kind were left at exit. The runtime may allocate its memory or map it."""
        line = re.search(r"the CPU device ends with calls=\d+ (.*)", self.messages)[1]
        counts = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)}
        counts["allocations"] += counts.pop("mappings")
        return counts

    @property
    def calls(self):
        """The names of the driver calls, which only a run with `debug` lists."""
        return re.findall(r"debug: call \d+ is (\w+)", self.messages)

    @property
    def failed_call(self):
        found = re.search(r"the CPU device fails call \d+, (\w+)", self.messages)
        return found[1] if found else ""


def run(program, *options, debug=False, **settings):
    """Each further keyword sets the CPU device's variable of that name."""
    variables = {"clock": "virtual", "report": "on", "multiprocessors": 1, **settings}
    environment = os.environ | {
        f"LONGHAUL_CPU_{name.upper()}": str(value) for name, value in variables.items()
    }
    environment["LONGHAUL_LOG"] = "debug" if debug else ""
    slicing = [] if "--slice" in options else ["--slice", "5us"]
    with subprocess.Popen(
        [LONGHAUL, "run", "--device", "cpu", *slicing, *options, "--", *program],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            out, messages = process.communicate(timeout=PATIENCE_S)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return Run(None, *process.communicate())
        return Run(process.returncode, out, messages)
