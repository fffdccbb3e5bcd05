"""Progress and control of a run that has no long kernel."""

import json
import os
import re
import signal
import subprocess

from session import LONGHAUL, Case, wait_for

CANCELLED = 909
# Each adds 1 to word 0: a provably short launch, an unsliced one, a graph and a short job.
WHOLE = "lambda: launch('bump')"
STEPS = (WHOLE, "lambda: launch('linger')", "graph_of('bump')", "lambda: launch('count_up')")
LINE = r"\d+s elapsed, [\d,]+ launches at [\d,.]+/s, GPU \d+% busy, top kernel "


class Loop(Case):
    def loop(self, step, *options, **more):
        guest = self.start(*options, **more)
        guest(f"globals().update(outcome=in_background(lambda step={step}: steps(step)))")
        wait_for(lambda: guest("words[0]") > 10)
        return guest


class Progress(Loop):
    def test_status_counts_every_kind_of_launch_and_names_the_top_kernel(self):
        guest = self.start("--slice", "10s")
        self.assertEqual([self.runs()[0][key] for key in ("launches", "top_kernel", "busy")], [0, None, 0])
        guest(f"[step() or sync() for step in ({', '.join(STEPS)}) for _ in range(10)]")
        self.assertEqual(self.runs()[0]["launches"], 40)
        guest("launch('stubborn', 1, 2)")
        wait_for(lambda: self.runs()[0]["busy"] > 0.5)
        guest("put(2, 1) or sync()")
        more = "put(2, 0), launch('stubborn', 1, 2), time.sleep(0.1), put(2, 1), sync()"
        wait_for(lambda: guest(more) and self.runs()[0]["top_kernel"] == "stubborn")
        self.assertRegex(self.longhaul("status"), f"\n  {LINE}stubborn\n  no long kernel is running\n")

    def test_the_line_shows_the_whole_run_and_its_pause(self):
        terminal = self.terminal()
        guest = self.loop(WHOLE, "--slice", "10s", "--heartbeat", "20ms", terminal=terminal)
        wait_for(lambda: re.fullmatch(LINE + "bump", terminal.read().last_row()))
        self.longhaul("pause")
        wait_for(lambda: terminal.read().last_row().startswith("paused, "))
        guest.finish()
        self.assertTrue(terminal.read().is_whole())

    def test_a_log_gets_plain_lines(self):
        guest = self.loop(WHOLE, "--slice", "10s", "--heartbeat", "20ms")
        wait_for(lambda: re.match(f"longhaul: {LINE}bump\n", guest.log.read_text()))

    def test_the_last_save_is_shown_and_none_holds_a_refused_launch(self):
        guest = self.start("--checkpoint", self.folder / "saved", "--checkpoint-every", "1ms")
        self.assertIsNone(self.runs()[0]["since_save_s"])
        on_device = "launch('bump', 1, (device_word.__defaults__[1].value - memory.value) // 8)"
        self.assertEqual(guest(f"device_word(7), {on_device}"), [0, 0])
        wait_for(lambda: self.runs()[0]["since_save_s"])
        self.assertRegex(self.longhaul("status"), r"busy, saved \d+s ago")
        self.assertIn("the request stands", self.longhaul("cancel", code=1))
        self.assertEqual(guest(on_device), CANCELLED)
        code, log = guest.finish()
        self.assertEqual(code, 1)
        self.assertIn("what follows a launch that was cancelled", log)

    def test_the_summary_lists_kernels_as_the_report_does(self):
        report = self.folder / "report.json"
        guest = self.start("--summary", "--report", report, "--slice", "10s")
        guest("[launch(name, 1, 2) or sync() for name in ('bump', 'bump', 'linger', 'await')]")
        code, log = guest.finish()
        head, *rows = (line.split()[1:] for line in log.splitlines())
        self.assertEqual((code, head), (0, ["method", "launches", "longest", "time", "kernel"]))
        kernels = sorted(json.loads(report.read_text())["kernels"], key=lambda kernel: -kernel["total_ms"])
        self.assertEqual([row[-1] for row in rows], [kernel["name"] for kernel in kernels])
        self.assertEqual(
            {row[-1]: row[:2] for row in rows},
            {"bump": ["whole", "2"], "linger": ["unsliced", "1"], "await": ["threads", "1"]},
        )


class Pause(Loop):
    def test_holds_every_kind_of_launch_and_loses_none(self):
        for step in STEPS:
            with self.subTest(step):
                guest = self.loop(step, "--slice", "10s")
                self.longhaul("pause")
                self.wait_until_held()
                count = guest("words[0]")
                self.assertEqual(guest("time.sleep(0.05) or words[0]"), count)
                self.longhaul("resume")
                wait_for(lambda g=guest, c=count: g("words[0]") > c)
                self.assertEqual(guest("put(7, 1) or outcome()"), [guest("words[0]"), 0])
                self.assertEqual(guest.finish(), (0, ""))

    def test_a_kernel_that_waits_for_a_held_launch_ends_after_resume(self):
        guest = self.start()
        guest("launch('stubborn', 1, 0, True)")
        self.assertIn("later launches will wait", self.longhaul("pause", code=1))
        guest.send("launch('bump', 1, 0, True) or sync()")
        wait_for(lambda: self.runs()[0]["held_launches"] == 1)
        self.longhaul("resume")
        self.assertEqual(guest.answer(), 0)

    def test_an_interrupt_frees_a_held_launch(self):
        guest = self.start("--interrupt", "cancel")
        self.longhaul("pause")
        guest.send("[launch('bump'), time.sleep(30)]")
        self.wait_until_held()
        os.kill(guest.pid, signal.SIGINT)
        self.assertEqual(guest.answer(), "KeyboardInterrupt")
        self.assertEqual((guest("sync(), words[0]"), guest.finish()[0]), ([CANCELLED, 0], 1))


class Duty(Case):
    def test_spaces_unsliced_launches_that_the_program_does_not_wait_for(self):
        guest = self.start("--duty", "20%", "--slice", "off")
        launches = "[launch('linger', 6_000_000) for _ in range(12)]"
        began, errors, ended = guest(f"time.monotonic(), {launches}, time.monotonic()")
        # The last launch follows the rests of all but the one before it.
        self.assertGreater(ended - began, 10 * 0.006 * 5 - 0.002)
        self.assertEqual((set(errors), guest("sync(), words[0]")), ({0}, [0, 12]))

    def test_kernels_that_wait_for_a_later_launch_still_get_it(self):
        guest = self.start("--duty", "99%")
        launches = "[launch(name, 1, 0, True) for name in ('stubborn', 'stubborn', 'stubborn', 'bump')]"
        self.assertEqual(guest(f"{launches}, sync()"), [[0, 0, 0, 0], 0])

    def test_a_loop_of_launches_does_not_starve_a_sliced_kernel(self):
        guest = self.start("--duty", "50%")
        guest("launch('count_up', 100000, 7, True)")
        self.assertEqual(
            guest("any(launch('linger', 100_000) for _ in iter(lambda: words[7], 5000050000))"), False
        )


class Cancel(Loop):
    def test_stops_every_kind_of_launch_for_good_and_keeps_memory(self):
        for step in STEPS[:3]:
            with self.subTest(step):
                guest = self.loop(step, "--slice", "10s")
                guest("device_word(77)")
                # A program that checks only its waits must not take the word for finished.
                guest.send("outcome(), sync(), words[0], device_word(), launch('await')")
                if step == WHOLE:
                    self.longhaul("pause")
                    self.wait_until_held()
                    self.assertRegex(self.longhaul("cancel", guest.run.pid), "^cancelled run")
                else:
                    # Its exit code says whether the next launch came within a second.
                    command = [LONGHAUL, "cancel", str(guest.run.pid)]
                    subprocess.run(command, env=self.environment, capture_output=True)
                (count, error), *later = guest.answer()
                self.assertEqual((error, later), (CANCELLED, [CANCELLED, count, [0, 77], CANCELLED]))
                code, log = guest.finish()
                self.assertEqual(code, 1)
                self.assertIn("the results are incomplete, because the run was cancelled", log)

    def test_an_interactive_run_loses_only_one_launch(self):
        guest = self.loop(WHOLE, "--interrupt", "cancel", "--slice", "10s")
        self.longhaul("pause")
        self.wait_until_held()
        self.assertRegex(self.longhaul("cancel"), "^cancelled a launch")
        count, error = guest("outcome()")
        self.assertEqual((error, guest("sync()")), (CANCELLED, CANCELLED))
        self.assertEqual(guest("launch('bump'), sync(), words[0]"), [0, 0, count + 1])
        self.assertEqual(guest.finish()[0], 1)


class TimeLimit(Case):
    def test_ends_a_pause_a_long_kernel_and_later_launches(self):
        guest = self.start("--time-limit", "1s")
        self.longhaul("pause")
        calls = "launch('await') or sync(), launch('bump'), sync(), words[0]"
        self.assertEqual(guest(calls), [CANCELLED, CANCELLED, CANCELLED, 0])
        code, log = guest.finish()
        self.assertEqual(code, 124)
        self.assertIn("reached its --time-limit of 1s", log)

    def test_after_a_refusal_the_first_copy_fails_and_the_next_works(self):
        guest = self.start("--time-limit", "1ms")
        guest("device_word(77)")
        wait_for(lambda: guest("launch('bump')"))
        self.assertEqual(guest("device_word(), device_word()"), [[CANCELLED, 0], [0, 77]])

    def test_kills_a_program_that_ignores_its_errors(self):
        guest = self.start("--time-limit", "1ms")
        guest.send("steps(lambda: (launch('bump'), sync(), 0)[-1])")
        code, log = guest.finish()
        self.assertEqual((code, log.count("refused")), (124, 1), log)
        self.assertIn("so it is killed", log)

    def test_a_run_that_ends_in_time_exits_0(self):
        guest = self.start("--time-limit", "1h")
        self.assertEqual((guest("launch('bump') or sync()"), guest.finish()), (0, (0, "")))
