"""`longhaul check` on the CPU device."""

import getpass
import os
import re
import signal
import subprocess
import time

from checks import BUILD, CHECK, GUEST, Case, check
from test_sabotage import Sabotaged

# On this clock a launch takes the same time on any machine.
VIRTUAL = {"LONGHAUL_CPU_CLOCK": "virtual"}


def script(text, *arguments):
    """A shell script, in which $0 is the guest."""
    return ["sh", "-c", text, GUEST, *arguments]


class VerdictTest(Sabotaged):
    def test_a_program_that_prints_timings_is_the_same(self):
        run = check([GUEST, "plain"])
        self.assertEqual(run.returncode, 0, run.stderr)
        self.assertIn("will run several times", run.stderr.splitlines()[0])
        self.assertRegex(run.stderr, r"run 1: sliced, with suspensions forced(.*\n){3}.*run 4: unsliced")
        self.assertRegex(
            run.stdout, r"\nthreads +1 +\d+ +[1-9]\d* .* \d+\.\d\d  stir\(.*\n.* \d+\.\d\d  total\n"
        )
        self.assertIn("same: The exit code and 2 results", run.stdout)
        self.assertNotIn("took", run.stdout + run.stderr)

    def test_slowdowns_are_those_of_default_settings(self):
        report = self.expect("same", [GUEST, "often", "200"], env=VIRTUAL)
        (kernel,) = report["kernels"]
        self.assertEqual(kernel["launches"], 200)
        # Some 50 of the launches are forced, and each of those has tens of slices at most.
        self.assertTrue(32 * 16 < kernel["suspensions"] < 32 * 50 * 12, kernel)
        self.assertAlmostEqual(kernel["slowdown"], kernel["sliced_ms"] / kernel["unsliced_ms"])
        self.assertEqual(report["slowdown"], kernel["slowdown"])
        self.assertTrue(1 < report["slowdown"] < 3, report)

    def test_new_memory_is_cleared(self):
        # The timed runs fail, since they leave new memory as it comes.
        self.assertIn("In run 3,", self.expect("same", [GUEST, "unset"])["notes"][0])

    def test_a_graph_has_a_total_slowdown(self):
        self.assertGreater(self.expect("same", [GUEST, "graph"], env=VIRTUAL)["slowdown"], 1)

    def test_a_random_result_is_unrepeatable(self):
        difference = self.expect("unrepeatable", [GUEST, "random"])["difference"]
        self.assertEqual((difference["run"], difference["result"]), ("unsliced", 2))

    def test_unsliced_runs_that_agree_by_luck_are_repeated(self):
        # The seed changes after the third run and after the sixth, as the time might.
        count = 'echo >> "$1"; "$0" seed $((($(wc -l < "$1") - 1) / 3))'
        report = self.expect("unrepeatable", script(count, self.scratch / "runs"))
        self.assertEqual(report["difference"]["run"], "unsliced")

    def test_a_first_run_that_differs_is_not_blamed_on_longhaul(self):
        once = 'if [ -e "$1" ]; then "$0" seed 1; else touch "$1"; "$0" seed 2; fi'
        self.assertIn(
            "differed once", self.expect("unrepeatable", script(once, self.scratch / "mark"))["summary"]
        )

    def test_floating_point_atomics_prove_nothing(self):
        _, sabotaged = self.before_and_after([GUEST, "floats"])
        self.assertIn(
            "adds floating-point numbers atomically", self.report_of(sabotaged, "unrepeatable")["summary"]
        )

    def test_a_program_that_tunes_itself_proves_nothing(self):
        tuned = '[ "$LONGHAUL_RUN_SLICE" = off ] && exec "$0" often 2; "$0" often 3'
        self.assertIn("chose other launches", self.expect("unrepeatable", script(tuned))["summary"])

    def test_the_exit_code_is_compared(self):
        report = self.expect("different", script('"$0" seed; test "$LONGHAUL_RUN_SLICE" = off'))
        self.assertEqual(
            report["difference"]["description"], "result 2, exit code 1, in place of exit code 0"
        )

    def test_the_order_of_processes_does_not_count(self):
        turns = (
            'if [ "$LONGHAUL_RUN_SLICE" = off ]; then set 1 2; else set 2 1; fi; "$0" seed $1; "$0" seed $2'
        )
        self.assertEqual(self.expect("same", script(turns))["results"], 2)

    def test_recording_does_not_wait_for_a_kernel_that_waits_for_the_host(self):
        self.assert_suspended(self.expect("same", [GUEST, "waiting"]))

    def test_a_check_that_proves_nothing_says_so(self):
        self.assertIn("no result", self.expect(None, [GUEST, "no-result"])["summary"])
        self.assertIn("launched no CUDA kernel", self.expect(None, ["true"])["summary"])

    def test_what_was_left_out_is_named(self):
        self.assertIn("never waited", self.expect("same", [GUEST, "unread"])["notes"][0])
        self.assertIn("No thread suspended", self.expect("same", [GUEST, "no-loop"])["notes"][0])


class WatchdogTest(Sabotaged):
    def test_no_unsliced_run_is_started_that_would_trip_it(self):
        for options, env in ((["--watchdog", "100us"], {}), ([], {"LONGHAUL_CPU_WATCHDOG": "100us"})):
            run = check([GUEST, "long", "30000"], "--json", *options, env={**VIRTUAL, **env})
            report = self.report_of(run, None)
            self.assertRegex(report["summary"], "not run unsliced.*stir.*100us.*smaller input")
            self.assertNotIn("unsliced", run.stderr)
            self.assert_suspended(report)

    def test_short_launches_are_checked_under_it(self):
        self.assert_suspended(self.expect("same", [GUEST, "long", "300"], "--watchdog", "100us", env=VIRTUAL))

    def test_an_unsliced_run_goes_no_further_than_a_sliced_one_that_failed(self):
        failing = script('[ "$LONGHAUL_RUN_SLICE" = off ] && exec "$0" exit 30000; "$0" seed; exit 7')
        self.assertIn(
            "not launched", self.expect(None, failing, "--watchdog", "100us", env=VIRTUAL)["summary"]
        )

    def test_a_wrong_result_before_that_point_still_counts(self):
        _, sabotaged = self.before_and_after([GUEST, "exit", "60"], "--watchdog", "60s")
        self.assertEqual(self.report_of(sabotaged, "different")["difference"]["result"], 1)


class GuestTest(Case):
    def test_every_run_gets_the_same_stdin(self):
        self.assertIn("exited with code 5", self.expect("same", [GUEST, "input"], input="5\n")["notes"][0])

    def test_a_silent_pipe_is_not_waited_for(self):
        reader, writer = os.pipe()
        run = check(["true"], stdin=reader)
        os.close(reader)
        os.close(writer)
        self.assertIn("nothing came on stdin", run.stderr)

    def test_an_interrupt_ends_the_check_and_a_program_that_ignores_it(self):
        mark = self.scratch / "started"
        folder = self.scratch / "temporary"
        folder.mkdir()
        stubborn = script('trap "" INT; echo $$ > "$1.new"; mv "$1.new" "$1"; exec sleep 600', mark)
        with subprocess.Popen(
            [*CHECK, "--json", "--", *stubborn],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "TMPDIR": str(folder), "LONGHAUL_RUNTIME_DIR": str(self.scratch)},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while not mark.exists() and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            out, messages = process.communicate()
        self.assertEqual((process.returncode, out), (130, ""))
        self.assertIn("interrupted", messages)
        self.assertNotIn("run 2", messages)
        self.assertEqual(list(folder.iterdir()), [])
        self.assertRaises(ProcessLookupError, os.kill, int(mark.read_text()), 0)

    def test_bad_input_is_named(self):
        for program, options, cause in (
            (["./missing"], [], "no such file"),
            (["true"], ["--slice", "off"], "--slice"),
            (["true"], ["--watchdog", "soon"], "--watchdog"),
        ):
            run = check(program, "--json", *options)
            self.assertEqual((run.returncode, run.stdout), (1, ""))
            self.assertIn(cause, run.stderr)

    def test_the_built_in_kernels_give_a_report_to_paste(self):
        run = check([], "--watchdog", "60s")
        self.assertRegex(
            run.stdout, r"^longhaul  \d.*\nsystem    Linux.*\ndriver .*\nGPU .*CPU device\nwatchdog .*1m"
        )
        self.assertEqual(run.returncode, 0, run.stdout)
        self.assertEqual(len(re.findall(r" 3 +[1-9]\d* .*  \w+: same\n", run.stdout)), 8, run.stdout)
        for private in (str(BUILD), getpass.getuser(), os.uname().nodename):
            self.assertNotIn(private, run.stdout.split())
        self.assertNotIn("/", run.stdout)
