import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import runs

BUILD = Path(os.environ["LONGHAUL_BUILD"])
LONGHAUL = BUILD / "bin/longhaul"
GUEST = BUILD / "tests/checkpoint_guest"
NO_PTX = BUILD / "tests/no_ptx.cubin"
ON_CPU = [LONGHAUL, "run", "--device", "cpu"]


def native(program):
    return subprocess.run(
        [*ON_CPU, "--slice", "off", "--", *program], capture_output=True, text=True, check=True
    ).stdout


def heed_signals():
    """Whatever started the tests may have ignored these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.folder = self.scratch / "saved"
        self.newest = self.folder / "longhaul.checkpoint"

    def start(self, program, *options, **more):
        slicing = [] if "--slice" in options else ["--slice", "1ms"]
        folder = [] if "--checkpoint" in options else ["--checkpoint", self.folder]
        rehearsal = [] if "--rehearse-after" in options else ["--rehearse-after", "off"]
        more["env"] = {"LONGHAUL_RUNTIME_DIR": str(self.scratch), **more.get("env", {})}
        run = runs.Run([*ON_CPU, *slicing, *folder, *rehearsal, *options, "--", *program], **more)
        self.addCleanup(lambda: run.process.returncode is None and run.signal_all(9))
        return run

    def expect(self, code, message, program, *options, **more):
        run = self.start(program, *options, **more).finish()
        self.assertEqual(run.code, code, run.messages)
        self.assertRegex(run.messages, message or "^")
        return run

    def inspect(self):
        return runs.inspect(LONGHAUL, self.folder)

    def contents(self):
        return {file.name: file.read_bytes() for file in self.folder.iterdir()}


class ScriptCase(Case):
    """Its programs are a few lines of Python, which know script_guest.py as `gpu`."""

    def script(self, body, name="script.py"):
        head = f"import ctypes, os, sys, time\nsys.path.append({str(Path(__file__).parent)!r})\n"
        (self.scratch / name).write_text(head + "import script_guest as gpu\n" + textwrap.dedent(body))
        return [sys.executable, "-S", "-B", self.scratch / name]

    def stop(self, program, place="here", *options):
        return self.expect(75, "", program, *options, env={"STOP": place})
