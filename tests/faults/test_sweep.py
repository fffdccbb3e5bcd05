"""Makes each driver call of a scenario fail in turn, whether the program made it or longhaul did.

The guest checks its own results, and tries again after an error. Since only one call fails, every run must
reach the right result, with nothing left behind that a run with no failure does not leave.
"""

import json
import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from guest_runs import BUILD, run

GUEST = BUILD / "tests/fault_guest"
STRIDE = int(os.environ.get("LONGHAUL_SWEEP_STRIDE", "1"))
OUT_OF_MEMORY = 2
RELEASE = re.compile("Free|Destroy|Unload|Unmap|Release")
STOPPED = 75
STOPPED_UNSAVED = 74


def failures(calls, every_call=False):
    """Of a series of calls with one name, only the first fails, unless `every_call` is set."""
    numbers = [n for n, name in enumerate(calls, 1) if every_call or n == 1 or name != calls[n - 2]]
    # A fault at one call is much like a fault at the next, so fewer of them are tried.
    for kind, stride in (OUT_OF_MEMORY, STRIDE), ("fault", 3 * STRIDE):
        for number in numbers[::stride]:
            yield {"fail_call": number, "fail_with": kind}


def leaks(outcome, usual):
    if RELEASE.search(outcome.failed_call):
        return {}
    return {name: count for name, count in outcome.left.items() if count > usual[name]}


class SweepCase(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def assert_right(self, outcome):
        """`longhaul run` exits 1 once the device or a job has failed, even if the program recovers."""
        explained = re.search("the device failed|results are incomplete", outcome.messages)
        self.assertIn(outcome.code, (0, 1) if explained else (0,), outcome.messages)
        self.assertEqual(outcome.out, "right\n", outcome.messages)


class ScenarioTest(SweepCase):
    def calls_of(self, scenario, settings):
        report = self.scratch / "report.json"
        outcome = run([GUEST, scenario], "--report", report, debug=True, **settings)
        self.assert_right(outcome)
        (kernel,) = json.loads(report.read_text())["kernels"]
        self.assertGreater(kernel["slices"], kernel["launches"])
        return outcome.calls

    def sweep(self, scenario, every_call=False, **settings):
        program = [GUEST, scenario, "fill-pools"]
        usual = run(program, **settings).left
        for failure in failures(self.calls_of(scenario, settings), every_call):
            with self.subTest(**failure):
                # A pool's size varies with how threads interleave, but a leak shows in every run.
                for _ in range(5):
                    outcome = run(program, **settings, **failure)
                    self.assert_right(outcome)
                    if not leaks(outcome, usual):
                        break
                    usual |= leaks(run(program, **settings), usual)
                self.assertEqual(leaks(outcome, usual), {}, f"{outcome.messages}A sound run leaves {usual}")

    def test_a_sliced_launch(self):
        self.sweep("sliced", every_call=True)

    def test_copies_and_an_event_behind_a_launch(self):
        self.sweep("held_work")

    def test_two_streams(self):
        self.sweep("two_streams")

    def test_a_chain(self):
        self.sweep("chain")

    def test_a_graph(self):
        self.sweep("graph")

    def test_a_library_job(self):
        self.sweep("library_job")

    def test_an_unload(self):
        self.sweep("unload")

    def test_a_reset(self):
        self.sweep("reset")

    def test_two_gpus(self):
        self.sweep("two_gpus", gpus=2)


class CheckpointTest(SweepCase):
    def run_saved(self, folder, *options, **failure):
        return run([GUEST, "sliced"], "--checkpoint", self.scratch / folder, *options, **failure)

    def stop(self, folder, **failure):
        return self.run_saved(folder, "--stop-after", "1ns", **failure)

    def assert_right_or_explained(self, outcome):
        if outcome.out or outcome.code == 0:
            self.assertEqual(outcome.out, "right\n", outcome.messages)
        else:
            self.assertIn(outcome.code, (1, STOPPED, STOPPED_UNSAVED), outcome.messages)
            self.assertRegex(outcome.messages, "(?m)^longhaul: (?!the CPU device)")

    def test_saving(self):
        calls = self.run_saved("whole", debug=True).calls
        self.assertEqual(self.stop("sound").code, STOPPED)
        for number, failure in enumerate(failures(calls)):
            with self.subTest(**failure):
                outcome = self.stop(str(number), **failure)
                self.assert_right_or_explained(outcome)
                if outcome.code == STOPPED and outcome.failed_call:
                    self.assert_right_or_explained(self.run_saved(str(number)))

    def test_restoring(self):
        self.assertEqual(self.stop("sound").code, STOPPED)
        shutil.copytree(self.scratch / "sound", self.scratch / "whole")
        whole = self.run_saved("whole", debug=True)
        self.assert_right(whole)
        self.assertIn("carrying on", whole.messages)
        for number, failure in enumerate(failures(whole.calls)):
            with self.subTest(**failure):
                shutil.copytree(self.scratch / "sound", self.scratch / str(number))
                outcome = self.run_saved(str(number), **failure)
                self.assert_right_or_explained(outcome)
                if not outcome.out:
                    self.assert_right(self.run_saved(str(number)))
