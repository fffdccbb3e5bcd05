"""Committed checkpoints of each format version are carried on. A released one never changes."""

import os
import shutil
import sys
from pathlib import Path

from case import Case

HERE = Path(__file__).parent
AT_ONCE = ["--slice", "stress", "--stop-after", "1ns"]
FILES = ("checkpoint", "journal")


def folded():
    x = 5
    for step in [*range(3), *range(1000)]:
        x = (x * 31 + step) % 2**32
    return x


class FormatsTest(Case):
    def prepare(self, version, guest):
        """LONGHAUL_NEW_FIXTURE=N saves the fixture of version N anew."""
        script = self.scratch / "fixture"
        script.write_text('#!/bin/sh\nexec "$PYTHON" -S "$GUEST"\n')
        script.chmod(0o700)
        # A checkpoint knows its process by the program's name.
        (self.scratch / "python").symlink_to(sys.executable)
        environment = {"PYTHON": "./python", "GUEST": str(HERE / guest), "PYTHONDONTWRITEBYTECODE": "1"}
        self.more = {"env": {**environment, "PATH": "."}, "cwd": self.scratch}
        if os.environ.get("LONGHAUL_NEW_FIXTURE") == str(version):
            for _ in range(4):
                self.expect(75, "", ["fixture"], *AT_ONCE, **self.more)
            for kind in FILES:
                shutil.move(self.folder / f"longhaul.{kind}", HERE / f"version{version}.{kind}")
        self.folder.mkdir(exist_ok=True)
        for kind in FILES[: min(version, 2)]:
            shutil.copy(HERE / f"version{version}.{kind}", self.folder / f"longhaul.{kind}")

    def finish(self):
        return self.expect(0, "carrying on.* fold, launch 2", ["fixture"], **self.more).out

    def test_version_1(self):
        self.prepare(1, "fixture_guest.py")
        self.assertEqual(self.finish(), f"148988\n{folded()}\n")

    def test_version_1_is_saved_again_and_still_needs_the_same_command(self):
        self.prepare(1, "fixture_guest.py")
        for _ in range(2):
            self.expect(1, "the arguments have changed", ["fixture", "more"], **self.more)
            self.expect(75, "carrying on", ["fixture"], *AT_ONCE, **self.more)
        self.assertEqual(self.inspect()["journal_bytes"], (self.folder / "longhaul.journal").stat().st_size)
        self.assertEqual(self.finish(), f"148988\n{folded()}\n")

    def test_version_2(self):
        self.prepare(2, "fixture_guest_2.py")
        self.assertEqual(self.finish(), f"3090640303 1798782185 148988\n{folded()}\n")
