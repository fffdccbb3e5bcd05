"""Stopping, refusing, and reporting what is not covered."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

from case import BUILD, GUEST, LONGHAUL, ON_CPU, Case, heed_signals, native

HERE = Path(__file__).parent
CHURN = [GUEST, "plain", "20000"]
ENDLESS = [GUEST, "plain", "2000000000"]
AT_ONCE = ["--stop-after", "1ns"]


class StoppingTest(Case):
    def test_signals_save_and_exit_75(self):
        work = 0
        for number, to_all in [
            (signal.SIGTERM, False),
            (signal.SIGINT, True),
            (signal.SIGUSR1, True),
            (signal.SIGHUP, False),
            (signal.SIGHUP, True),
        ]:
            run = self.start(ENDLESS, "--save-on", "usr1", preexec_fn=heed_signals)
            reached = run.until("gap")
            run.signal_all(number) if to_all else run.process.send_signal(number)
            self.assertEqual(run.finish().code, 75, run.messages)
            self.assertIn("The same command carries on", run.messages)
            self.assertEqual(self.inspect()["slices"], run.events[-1].work)
            self.assertGreater(reached.work, work)
            work = run.events[-1].work

    def test_a_signal_saves_while_the_host_is_busy_and_a_script_goes_no_further(self):
        script = ["sh", "-c", '"$0" idle 10; echo next', GUEST]
        run = self.start(script, stdin=subprocess.PIPE)
        run.until("gap")
        run.signal_all(signal.SIGTERM)
        self.assertEqual(run.finish().code, 75, run.messages)
        self.assertNotIn("next", run.out)
        run = self.expect(0, "carrying on", script, stdin=subprocess.DEVNULL)
        self.assertEqual(run.out, native([GUEST, "plain", "10"]) + "next\n")

    def test_a_signal_ends_a_script_whose_program_was_killed(self):
        script = '"$0" plain 2000000000 & read x; kill -9 $!; wait; echo killed >&2; read x'
        run = self.start(["sh", "-c", script, GUEST], stdin=subprocess.PIPE)
        run.until("gap")
        run.process.stdin.write(b"\n")
        run.process.stdin.flush()
        while run.process.stderr.readline() not in (b"killed\n", b""):
            pass
        run.process.terminate()
        self.assertEqual(run.finish().code, -signal.SIGKILL)

    def test_only_a_sound_exit_is_marked_as_finished(self):
        program = [GUEST, "faults", "20000"]
        self.expect(75, "", program, *AT_ONCE)
        self.expect(1, "(?s)carrying on.*faulted.*failed with error 719", program)
        self.assertFalse(self.inspect()["finished"])
        shutil.rmtree(self.folder)
        self.expect(0, "", ["true"])
        self.assertIsNone(self.inspect())
        self.expect(0, "do not cover graphs", [GUEST, "graph", "10"])
        self.assertTrue(self.inspect()["finished"])

    def test_a_paused_run_saves_and_two_runs_cannot_share_a_folder(self):
        run = self.start(ENDLESS)
        run.until("gap")
        self.expect(1, "another run is using", ENDLESS)
        environment = {**os.environ, "LONGHAUL_RUNTIME_DIR": str(self.scratch)}
        with subprocess.Popen([LONGHAUL, "pause"], env=environment, stdout=subprocess.DEVNULL) as pause:
            fill = subprocess.Popen(["cat"], stdin=run.process.stderr, stdout=subprocess.DEVNULL)
        run.process.terminate()
        self.assertEqual((pause.returncode, fill.wait(), run.finish().code), (0, 0, 75))

    def test_stop_after_always_gets_further(self):
        first = self.expect(75, "stopped", CHURN, *AT_ONCE) and self.inspect()
        self.expect(75, r"carrying on.* through churn", CHURN, *AT_ONCE)
        second = self.inspect()
        for field in ("slices", "fraction", "elapsed_s"):
            self.assertGreater(second[field], first[field])
        text = subprocess.check_output([LONGHAUL, "inspect", self.folder], text=True)
        self.assertRegex(
            text, r"plain 20000\n.*CPU device.*\n.*% through churn\(unsigned int\*, int\), launch 1"
        )
        self.assertEqual(self.expect(0, "carrying on", CHURN, "--slice", "20ms").out, native(CHURN))
        self.assertGreater(self.inspect()["elapsed_s"], second["elapsed_s"])

    def test_after_a_finished_run_any_command_runs_afresh(self):
        program = [GUEST, "plain", "10"]
        first = self.expect(0, "", program).out
        self.assertTrue(self.inspect()["finished"])
        self.assertEqual(self.expect(0, "starts afresh", program).out, first)
        changed = self.expect(0, "starts afresh", program, env={"GUEST_INPUT": "2"}).out
        self.assertRegex(changed, "^words")
        self.assertNotEqual(changed, first)
        self.expect(75, "starts afresh", CHURN, *AT_ONCE)
        self.assertEqual(self.expect(0, "carrying on", CHURN).out, native(CHURN))

    def test_a_finished_run_of_version_1_opens_and_starts_afresh(self):
        self.folder.mkdir()
        shutil.copy(HERE / "version1-finished.checkpoint", self.newest)
        self.assertTrue(self.inspect()["finished"])
        program = [GUEST, "plain", "10"]
        self.assertEqual(self.expect(0, "starts afresh", program).out, native(program))

    def test_timings_and_queries_are_replayed_and_time_carries_on(self):
        program = [GUEST, "measure", "20000"]
        while len((stopped := self.expect(75, "", program, *AT_ONCE)).out.splitlines()) < 2:
            pass
        began = self.inspect()["elapsed_s"]
        for _ in range(3):
            self.expect(75, "", program, *AT_ONCE)
        spent_ms = 1000 * (self.inspect()["elapsed_s"] - began)
        lines = self.expect(0, "carrying on", program).out.splitlines()
        self.assertEqual(lines[:2], stopped.out.splitlines())
        self.assertGreater(float(lines[2].split()[0]), spent_ms)

    def test_a_reset_is_covered(self):
        program = [GUEST, "reset", "20"]
        run = self.start(program, "--checkpoint-every", "1ms")
        while run.until("gap") and os.pread(run.output.fileno(), 1 << 16, 0).count(b"pass 1:") < 2:
            pass
        run.process.terminate()
        self.assertEqual(run.finish().code, 75, run.messages)
        self.assertGreater(self.inspect()["launches"], 49)
        self.assertEqual(self.expect(0, "carrying on", program).out, native(program))

    def test_a_full_disk_warns_and_the_job_goes_on(self):
        def fill_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

        program = [GUEST, "large", "20000"]
        run = self.expect(0, "no checkpoint was saved.*too large", program, *AT_ONCE, preexec_fn=fill_disk)
        self.assertEqual(run.out, native(program))
        self.assertEqual(run.messages.count("warning"), 1)

    def test_the_requeue_script(self):
        tools = self.scratch / "bin"
        tools.mkdir()
        for name, body in [
            ("srun", 'exec "$@"'),
            ("scontrol", 'echo "$@" >> "$0.log"'),
            ("longhaul", f'shift; exec "{LONGHAUL}" run --device cpu --slice 1ms $STOP "$@"'),
        ]:
            (tools / name).write_text(f"#!/bin/sh\n{body}\n")
            (tools / name).chmod(0o700)
        environment = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}", "SLURM_JOB_ID": "42"}
        for stop, expected in [("--stop-after 1ns", ""), ("", native(CHURN))]:
            command = ["bash", HERE / "../../examples/requeue_run.slurm", *CHURN]
            run = subprocess.run(
                command, cwd=self.scratch, env={**environment, "STOP": stop}, capture_output=True
            )
            self.assertEqual((run.returncode, run.stdout.decode()), (0, expected), run.stderr)
            self.assertEqual((tools / "scontrol.log").read_text(), "requeue 42\n")
        self.assertTrue((self.scratch / "checkpoints/42.0/longhaul.checkpoint").exists())


class RefusingTest(Case):
    def test_a_mismatch_is_refused_with_its_cause_and_changes_nothing(self):
        program = CHURN
        self.expect(75, "", program, *AT_ONCE)
        saved = self.contents()
        self.expect(1, "a launch of .*churn.*, differs", [*program[:2], "7"])
        self.expect(1, "it was saved without --allow", program, "--allow", "rounding")
        self.assertEqual(
            self.expect(
                1, "call 2 to the device, a copy to the device, differs", program, env={"GUEST_INPUT": "2"}
            ).out,
            "",
        )
        self.expect(1, "saved on .* 4 multiprocessors", program, env={"LONGHAUL_CPU_MULTIPROCESSORS": "2"})
        self.expect(1, "ended before it got as far", program, env={"GUEST_LEAVES": "1"})
        self.assertEqual(self.contents(), saved)

    def test_a_damaged_checkpoint_falls_back_or_is_refused(self):
        self.expect(75, "", CHURN, *AT_ONCE)
        self.expect(75, "", CHURN, *AT_ONCE)
        previous = self.folder / "longhaul.checkpoint.previous"
        whole, older = self.newest.read_bytes(), previous.read_bytes()
        journal = self.folder / "longhaul.journal"
        entries = journal.read_bytes()
        for damaged in [whole[:-1], whole[:-99] + bytes([whole[-99] ^ 4]) + whole[-98:]]:
            self.newest.write_bytes(damaged)
            journal.write_bytes(entries)
            previous.write_bytes(older[:100])
            self.expect(1, "is damaged.*is damaged", CHURN)
            self.assertEqual(self.newest.read_bytes(), damaged)
            previous.write_bytes(older)
            run = self.expect(0, "(?s)using the checkpoint before it.*carrying on", CHURN, "--slice", "20ms")
            self.assertEqual(run.out, native(CHURN))

    def test_the_checkpoint_test_exposes_a_seed_from_the_process_id(self):
        self.expect(1, "a copy to the device, differs", [GUEST, "seeded", "10"], "--checkpoint-test")
        shutil.rmtree(self.folder)
        self.assertEqual(self.expect(0, "test passed", CHURN, "--checkpoint-test").out, native(CHURN))

    def test_the_checkpoint_test_restores_one_that_exists_and_needs_no_folder(self):
        self.expect(75, "", CHURN, *AT_ONCE)
        self.assertNotIn("saved early", self.expect(0, "test passed", CHURN, "--checkpoint-test").messages)
        alone = subprocess.run(
            [*ON_CPU, "--slice", "1ms", "--checkpoint-test", "--", *CHURN], capture_output=True, text=True
        )
        self.assertEqual((alone.returncode, alone.stdout), (0, native(CHURN)))
        self.assertIn("test passed", alone.stderr)

    def test_bad_options(self):
        for options, message in [
            (["--checkpoint", ""], "empty"),
            (["--checkpoint", "a%x"], "must come before"),
            (["--checkpoint", "a%a"], "SLURM_ARRAY_TASK_ID"),
            (["--checkpoint", GUEST], "ot a directory"),
            (["--checkpoint-every", "0s"], "no length"),
            (["--stop-after", "soon"], "--stop-after"),
            (["--save-on", "KILL"], "no signal to save on"),
            (["--journal-cap", "1.5"], "whole number"),
            (["--rehearse-after", "never"], "--rehearse-after"),
            (["--slice", "off"], "drop one"),
        ]:
            self.expect(1, message, CHURN, *options)
        for more in ([], ["--checkpoint-test"]):
            alone = subprocess.run([*ON_CPU, *AT_ONCE, *more, "--", *CHURN], capture_output=True)
            self.assertIn(b"add --checkpoint DIR", alone.stderr)


class CoverageTest(Case):
    def test_what_is_not_covered_is_reported_and_still_runs_right(self):
        for feature, message in [
            ("managed", "more than 64 MiB of managed memory .cuMemAllocManaged"),
            ("flag", "consume.*may wait for the host.*cuLaunchKernel"),
            ("table", "churn_through.*writes mapped host memory .cuLaunchKernel"),
            ("heap", "use_heap.*device heap.*cuLaunchKernel"),
            ("graph", "graphs .cuGraphCreate"),
            ("threads", "several host threads.*cuMemcpy"),
            ("results", "more than 2 MiB of results.*cuMemcpy"),
        ]:
            with self.subTest(feature):
                program = [GUEST, feature, "100"]
                options = ["--checkpoint", self.scratch / feature, "--journal-cap", "2"]
                self.expect(1, f"do not cover.*{message}", program, *options, "--strict")
                run = self.expect(
                    0, f"warning: checkpoints do not cover.*{message}.*NO MORE", program, *options
                )
                self.assertEqual(run.out, native(program))

    def test_a_run_that_is_not_covered_still_stops_and_says_that_nothing_is_saved(self):
        endless = [GUEST, "graph", ENDLESS[-1]]
        self.expect(74, "(?s)do not cover graphs.*nothing has been saved", endless, *AT_ONCE)
        for script in ('"$@"; echo next', '"$1" graph 1 > /dev/null 2>&1; "$@"; echo next'):
            run = self.start(["sh", "-c", script, "sh", *endless], "--save-on", "USR1")
            run.until_message("NO MORE")
            run.process.send_signal(signal.SIGUSR1)
            self.assertEqual((run.finish().code, run.out), (74, ""), run.messages)
            self.assertIsNone(self.inspect())

    def test_work_that_waits_for_a_later_call_ends_as_it_does_natively(self) -> None:
        for feature, message in [("consumer", "consume.*waiting for work"), ("callback", "a host callback")]:
            with self.subTest(feature):
                program = [GUEST, feature, "100"]
                run = self.expect(0, f"do not cover {message}.*NO MORE", program)
                self.assertEqual(run.out, native(program))

    def test_a_host_address_in_a_copy_is_foretold(self):
        self.expect(0, "warning: .*seems to hold a host address", [GUEST, "address", "10"])

    def test_work_may_pass_from_thread_to_thread(self):
        self.expect(0, "test passed", [GUEST, "handover", "10"], "--checkpoint-test")
        self.expect(0, "", [GUEST, "turns", "10"], "--strict")

    def test_an_unsliced_kernel_never_sees_stale_variables(self):
        self.assertEqual(
            self.expect(1, "whole_with_variable.*cannot be sliced", [GUEST, "variable", "1"]).out, ""
        )

    def test_a_second_process_is_reported(self):
        script = '"$0" idle 1 < "$1" | { exec 3> "$1"; read x; "$0" plain 2; }'
        os.mkfifo(self.scratch / "pipe")
        self.expect(0, "second process", ["sh", "-c", script, GUEST, self.scratch / "pipe"])

    def test_ranks_are_covered_unless_they_have_mpi(self):
        rank = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1", "SLURM_JOB_ID": "7"}
        self.expect(75, "/7-1%", CHURN, "--checkpoint", self.scratch / "%j-%r%%", *AT_ONCE, env=rank)
        library = BUILD / "tests/libmpi_stand_in.so"
        script = ["sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $1" exec "$0" plain 1', GUEST, library]
        self.expect(0, "do not cover MPI", script, env=rank)

    def test_nothing_is_saved_after_a_cancel(self):
        self.expect(1, "a kernel that did not finish", ENDLESS, "--timeout", "5ms")

    def test_a_growing_journal_is_foretold(self):
        options = ["--checkpoint-every", "1ms", "--journal-cap", "1"]
        run = self.start([GUEST, "poll", "2000000000"], *options)
        while run.next_event() and "reaches its cap of 1 MiB" not in run.messages:
            pass
        run.process.terminate()
        self.assertEqual(run.finish().code, 75, run.messages)
        self.assertNotIn("NO MORE", run.messages)
