"""status, pause, resume, cancel, --timeout, --duty and --trace, as a user meets them."""

import json
import os
import signal
import subprocess

from session import ENDLESS, LONGHAUL, Case, wait_for

CANCELLED = 909


class Status(Case):
    def test_tells_where_kernels_are_and_whether_they_advance(self):
        guest = self.start()
        self.assertIn("no long kernel is running", self.longhaul("status"))
        guest(f"[launch(name, {ENDLESS}, 0, True) for name in ('count_up', 'await', 'wander')]")
        counting = self.kernel(
            "count_up", trend="advancing", state="running", pid=guest.pid, sliced=True, method="threads"
        )
        self.assertTrue(0 < counting["fraction"] < 1e-6 and counting["left_s"] > 1e8, counting)
        self.assertGreater(counting["slices"], 1)
        place = counting["places"][0]
        self.assertEqual(
            [place[key] for key in ("function", "file", "line")], ["count_up", "/src/solver.cu", 12]
        )
        self.kernel("await", trend="unchanged", left_s=None)
        self.kernel("wander", trend="changing", left_s=None)
        text = self.longhaul("status", guest.run.pid)
        for part in (f"run {guest.run.pid}: ", "years left", "in await at /src/solver.cu:22", "no known end"):
            self.assertIn(part, text)

        self.assertEqual(self.longhaul("cancel").count("cancelled "), 3)
        self.assertEqual(guest("sync()"), CANCELLED)
        self.assertIn("and 2 more were cancelled", guest.finish()[1])

    def test_names_a_kernel_that_is_not_sliced_and_cannot_act_on_it(self):
        guest = self.start("--timeout", "50ms")
        guest("launch('stubborn')")
        reason = self.kernel("stubborn", sliced=False)["reason"]
        self.assertIn("To fix", reason)
        self.assertIn(reason, self.longhaul("status"))
        for verb in ("pause", "cancel"):
            self.assertRegex(self.longhaul(verb, code=1), f"cannot {verb} stubborn .* not sliced")
            self.assertEqual(self.runs()[0]["paused"], verb == "pause")
        wait_for(lambda: "--timeout 50ms cannot cancel stubborn" in guest.log.read_text())
        self.assertEqual(guest("put(0, 1) or sync()"), 0)
        wait_for(lambda: not self.runs()[0]["kernels"])
        self.assertEqual(guest.finish()[0], 0)

    def test_a_killed_run_leaves_nothing_behind(self):
        guest = self.start()
        guest("launch('await')")
        self.kernel("await")
        self.longhaul("pause")
        guest.run.kill()
        wait_for(lambda: not self.runs())
        self.assertEqual(list(self.runs_folder.iterdir()), [])
        self.assertIn("none of your programs", self.longhaul("cancel", code=1))

    def test_a_process_that_outlives_its_killed_run_stays_in_reach(self):
        guest = self.start(wrapper=["sh", "-c", '"$@"; exit', "sh"])
        guest.send("launch('await') or sync()")
        self.kernel("await")
        guest.run.kill()
        guest.run.wait()
        self.assertEqual([run["pid"] for run in self.runs()], [guest.pid])
        self.longhaul("cancel")
        self.assertEqual(guest.answer(), CANCELLED)

    def test_several_runs_need_a_pid(self):
        first, second = self.start(), self.start()
        for guest in (first, second):
            guest("launch('await')")
            self.kernel("await", pid=guest.pid)
        self.assertRegex(self.longhaul("cancel", code=1), f"2 runs.*{second.run.pid}")
        self.assertIn("not one of your runs", self.longhaul("cancel", os.getpid(), code=1))
        self.assertIn("'12x' is not a process id", self.longhaul("cancel", "12x", code=1))
        self.longhaul("cancel", second.pid)
        self.assertEqual([second("sync()"), first("put(0, 1) or sync()")], [CANCELLED, 0])
        self.assertIn("nothing was cancelled", self.longhaul("cancel", first.run.pid, code=1))
        self.assertEqual(first.finish(), (0, ""))

    def test_runs_are_the_users_alone(self):
        guest = self.start()
        self.assertEqual(self.runs_folder.stat().st_mode & 0o777, 0o700)
        self.runs_folder.chmod(0o777)
        self.assertEqual(self.runs(), [])
        self.assertRegex(self.start().finish()[1], "warning: .*cannot reach this run.*yours alone")
        self.runs_folder.chmod(0o700)
        self.assertEqual(len(self.runs()), 1)
        self.assertIn("no CUDA launch", guest.finish()[1])
        self.assertEqual(list(self.runs_folder.iterdir()), [])
        self.runs_folder.rename(self.folder / "elsewhere")
        self.runs_folder.symlink_to("elsewhere")
        unlisted = self.start()
        self.assertEqual(list(self.runs_folder.iterdir()), [])
        self.assertIn("yours alone", unlisted.finish()[1])


class PauseAndCancel(Case):
    def test_a_paused_kernel_stands_still_and_then_finishes(self):
        guest = self.start()
        guest("launch('wander')")
        self.kernel("wander", state="running")
        self.assertIn("paused wander", self.longhaul("pause"))
        before = self.kernel("wander"), guest("words[1]")
        self.assertEqual(before[0]["state"], "paused")
        self.assertIn("(paused)", self.longhaul("status"))
        self.assertEqual((self.kernel("wander"), guest("words[1]")), before)
        self.longhaul("resume")
        wait_for(lambda: guest("words[1]") != before[1])
        self.assertEqual(guest("put(0, 1) or sync()"), 0)

        self.assertIn("next launch will wait", self.longhaul("pause"))
        guest.send("launch('count_up', 4, 2) or sync() or words[2]")
        self.wait_until_held()
        self.assertFalse(guest.has_answer())
        self.longhaul("resume")
        self.assertEqual(guest.answer(), 10)
        self.assertEqual(guest.finish(), (0, ""))

    def test_cancel_drops_queued_work_and_leaves_the_context_usable(self):
        for paused in (False, True):
            guest = self.start()
            guest("device_word(77)")
            self.assertEqual(guest("launch('await'), launch('count_up', 4, 2)"), [0, 0])
            guest.send("sync(), sync(), words[2]")
            self.kernel("await", state="running")
            if paused:
                self.longhaul("pause")
            self.assertIn(f"cancelled await in process {guest.pid}", self.longhaul("cancel"))
            self.assertEqual(guest.answer(), [CANCELLED, 0, 0])
            self.assertEqual(guest("launch('count_up', 100000, 2) or sync() or words[2]"), 5000050000)
            self.assertEqual(guest("device_word()"), [0, 77])
            code, log = guest.finish()
            self.assertEqual(code, 1)
            self.assertRegex(
                log, r"^longhaul: `longhaul cancel` cancelled await after .*solver.cu:22.* 909\n"
            )
            self.assertRegex(log, r"\nlonghaul: the results are incomplete, because await was cancelled\n$")

    def test_timeout_says_which_kernel_and_where(self):
        guest = self.start("--timeout", "100ms", "--slice", "1h", "--quiet")
        self.assertEqual(guest(f"launch('count_up', {ENDLESS}) or sync()"), CANCELLED)
        guest.send("os._exit(5)")
        code, log = guest.finish()
        self.assertEqual(code, 5)
        self.assertRegex(
            log, r"--timeout cancelled count_up after .*<0.1% done, in count_up at /src/solver.cu:12"
        )
        self.assertIn("results are incomplete", log)


class Trace(Case):
    def test_holds_jobs_and_slices_and_shows_the_duty_even_after_a_kill(self):
        path = self.folder / "the trace.json"
        guest = self.start("--trace", path, "--duty", "25 %")
        # These end at once, but they are jobs, because nothing bounds their loop.
        self.assertEqual(guest("put(2, 1) or [launch('await', 1, 2) or sync() for _ in range(3)]"), [0, 0, 0])
        guest("launch('await')")
        self.kernel("await", trend="unchanged")
        self.longhaul("cancel")
        guest("sync(), launch('await', 1, 0, True), launch('wander', 1, 0, True)")
        self.kernel("await", trend="unchanged")
        self.kernel("wander", trend="changing")
        os.kill(guest.pid, signal.SIGKILL)
        self.assertEqual(guest.finish()[0], -signal.SIGKILL)

        events = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
        jobs = [event for event in events if event["cat"] == "job"]
        outcomes = [(job["name"], job["args"]["outcome"]) for job in jobs]
        self.assertEqual(outcomes[:4], 3 * [("await", "finished")] + [("await", "cancelled")])
        self.assertCountEqual(outcomes[4:], [("await", "unfinished"), ("wander", "unfinished")])
        self.assertNotEqual(jobs[4]["tid"], jobs[5]["tid"])
        self.assertEqual({event["pid"] for event in events}, {guest.pid})
        for job in jobs:
            inside = [
                event
                for event in events
                if event["cat"] == "slice" and event["tid"] == job["tid"]
                if job["ts"] <= event["ts"] <= job["ts"] + job["dur"]
            ]
            self.assertEqual(len(inside), job["args"]["slices"])
        alone = [event for event in events if event["cat"] == "slice" and event["ts"] < jobs[4]["ts"]]
        self.assertGreater(len(alone), 4)
        for one, following in zip(alone, alone[1:], strict=False):
            self.assertGreaterEqual(following["ts"] - one["ts"], 4 * one["dur"] - 0.01)


class Options(Case):
    def test_bad_ones_get_one_line_and_start_nothing(self):
        same = self.folder / "same"
        for *options, says in (
            ("--timeout", "30", "unit"),
            ("--timeout", "0s", "no length"),
            ("--heartbeat", "often", "--heartbeat: 'often'"),
            *(("--duty", duty, "such as 50%") for duty in ("50", "0%", "101%", "nan%", "-5%")),
            ("--progress", "xml", "'xml'"),
            ("--interrupt", "never", "'never'"),
            ("--slice", "off", "--timeout", "1s", "drop one"),
            ("--time-limit", "soon", "--time-limit: 'soon'"),
            ("--time-limit", "1h", "--checkpoint", self.folder / "saved", "use --stop-after"),
            ("--trace", self.folder / "none" / "t.json", "--trace"),
            ("--trace", same, "--report", same, "same file"),
        ):
            error = self.longhaul("run", "--device", "cpu", *options, "--", "touch", same, code=1)
            self.assertIn(says, error)
            self.assertEqual((error.count("\n"), same.exists()), (1, False), error)

    def test_a_run_with_no_launch_says_so_unless_quiet(self):
        def stderr(*options):
            command = [LONGHAUL, "run", "--device", "cpu", *options, "--", "true"]
            return subprocess.run(command, env=self.environment, capture_output=True, check=True).stderr

        self.assertRegex(stderr(), b"^longhaul: note: .*no CUDA launch.*OpenCL and OptiX.*\n$")
        self.assertEqual(stderr("--quiet"), b"")
