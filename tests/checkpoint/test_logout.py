"""A logout takes the runtime folder and stderr away, and sends signals. None of that costs a save."""

import os
import shutil
import signal
import subprocess

from case import GUEST, ON_CPU, Case, heed_signals, native
from runs import PATIENCE_S

CHURN = [GUEST, "plain", "20000"]
ENDLESS = [GUEST, "plain", "2000000000"]


class LogoutTest(Case):
    def setUp(self):
        super().setUp()
        self.runs_folder = self.scratch / f"longhaul-{os.geteuid()}"

    def expect_saved(self, run):
        self.assertEqual(run.finish().code, 75, run.messages)
        self.assertEqual(self.inspect()["slices"], run.events[-1].work)

    def test_the_folder_is_removed_in_mid_run(self):
        run = self.start(ENDLESS)
        run.until("gap")
        shutil.rmtree(self.runs_folder)
        run.process.terminate()
        self.expect_saved(run)

    def test_the_folder_is_removed_before_the_program_uses_the_device(self):
        run = self.start(["sh", "-c", 'rm -r "$0" && exec "$@"', self.runs_folder, *ENDLESS])
        run.until("gap")
        run.process.terminate()
        self.expect_saved(run)

    def test_there_is_no_folder_at_all(self):
        nowhere = dict.fromkeys(("LONGHAUL_RUNTIME_DIR", "TMPDIR"), str(self.scratch / "missing"))
        self.expect(75, "cannot reach this run", CHURN, "--stop-after", "1ns", env=nowhere)
        self.assertEqual(self.expect(0, "carrying on", CHURN, env=nowhere).out, native(CHURN))
        self.assertTrue(self.inspect()["finished"])

    def test_more_signals_come_while_the_program_saves(self):
        run = self.start(["sh", "-c", '"$@"; exit', "sh", *ENDLESS], preexec_fn=heed_signals)
        run.until("gap")
        run.signal_all(signal.SIGTERM)
        while run.next_event():
            run.signal_all(signal.SIGHUP)
        self.expect_saved(run)

    def test_a_program_whose_script_has_died_is_saved(self):
        run = self.start(["sh", "-c", '"$@" & read x; kill -9 $$', "sh", *ENDLESS], stdin=subprocess.PIPE)
        run.until("gap")
        run.process.stdin.close()
        self.expect_saved(run)

    def test_a_hangup_that_is_ignored_changes_nothing(self):
        def ignore():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)

        for name, wrapper, prepare in (("outside", [], ignore), ("inside", ["nohup"], heed_signals)):
            program = [*wrapper, GUEST, "idle", "10"]
            run = self.start(
                program, "--checkpoint", self.scratch / name, stdin=subprocess.PIPE, preexec_fn=prepare
            )
            run.until("gap")
            run.signal_all(signal.SIGHUP)
            run.process.send_signal(signal.SIGHUP)
            for _ in range(10):
                run.until("gap")
            run.process.stdin.close()
            self.assertEqual(run.finish().code, 0, run.messages)

    def test_stderr_is_closed_or_a_closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        expected = native(CHURN)
        for lost in ({"stderr": writer}, {"preexec_fn": lambda: os.close(2)}):
            for stop, outcome in 2 * [(["--stop-after", "1ns"], (75, ""))] + [([], (0, expected))]:
                run = subprocess.run(
                    [*ON_CPU, "--slice", "1ms", "--checkpoint", self.folder, *stop, "--", *CHURN],
                    stdout=subprocess.PIPE,
                    text=True,
                    timeout=PATIENCE_S,
                    **lost,
                )
                self.assertEqual((run.returncode, run.stdout), outcome)
