"""The exit code says whether work was lost, whatever becomes of the run's folder and of stderr."""

import json
import os
import shutil

from session import ENDLESS, Case

CANCELLED = 909
SUM = "launch('count_up', 100000, 2) or sync() or words[2]"
TOTAL = 5000050000
FAULT = "launch('give_up', 100) or sync()"


class DeviceFailure(Case):
    def test_a_fault_is_named_and_fails_the_run(self):
        for slicing in ("2ms", "off"):
            guest = self.start("--slice", slicing)
            self.assertEqual(guest("launch('give_up', 100000) or sync()"), 719)
            code, log = guest.finish()
            self.assertEqual(code, 1)
            self.assertIn("give_up was in flight when the device failed with error 719", log)

    def test_so_does_the_watchdog(self):
        guest = self.start("--slice", "off", "--watchdog", "5ms")
        self.assertEqual(guest(f"launch('count_up', {ENDLESS}) or sync()"), 702)
        self.assertEqual(guest.finish()[0], 1)

    def test_any_call_may_be_the_one_that_sees_it(self):
        # The launch writes to an address that is not mapped, and the exit gives longhaul no time to look.
        fault = "launch('count_up', 1, -memory.value // 8 + 2)"
        for slicing in ("2ms", "off"):
            for seen_by in ("sync()", "device_word()[0]", "cuda.cuStreamSynchronize(None)"):
                with self.subTest(slicing=slicing, seen_by=seen_by):
                    guest = self.start("--slice", slicing)
                    guest("device_word(1), [launch('count_up') or sync() for _ in range(3)]")
                    # This returns once those launches have been seen to end, which clears them of suspicion.
                    self.longhaul("pause")
                    self.longhaul("resume")
                    guest.send(f"say({fault} or {seen_by}), os._exit(0)")
                    self.assertEqual(guest.answer(), 700)
                    code, log = guest.finish()
                    self.assertEqual(code, 1)
                    self.assertRegex(log, "count_up.* was in flight when the device failed with error 700")

    def test_a_kernel_that_faults_before_its_launch_has_returned_is_named(self):
        # The second event is the one that longhaul records behind the launch.
        self.environment |= {"LONGHAUL_CPU_FAIL_WITH": "fault", "LONGHAUL_CPU_FAIL_CALL": "cuEventRecord:2"}
        guest = self.start("--slice", "off")
        self.assertEqual(guest("launch('count_up') or sync()"), 719)
        self.assertIn("count_up was in flight when the device failed with error 719", guest.finish()[1])

    def test_it_need_not_come_from_a_kernel(self):
        self.environment |= {"LONGHAUL_CPU_FAIL_WITH": "fault"}
        for call in ("cuMemAlloc:1", "cuMemcpyHtoD:1"):
            self.environment["LONGHAUL_CPU_FAIL_CALL"] = call
            guest = self.start("--quiet")
            self.assertEqual(guest("device_word(1)"), 719)
            code, log = guest.finish()
            self.assertEqual(code, 1)
            self.assertIn("the device failed with error 719, so the results may be wrong", log)

    def test_a_reset_does_not_hide_it_and_the_programs_own_code_stands(self):
        for own, expected in ((0, 1), (5, 5)):
            guest = self.start()
            guest.send(f"{FAULT}, cuda.cuDevicePrimaryCtxReset_v2(0), sys.exit({own})")
            self.assertEqual(guest.finish()[0], expected)

    def test_an_error_that_passes_is_the_programs_own_affair(self):
        guest = self.start()
        self.assertEqual(guest("device_word()[0]"), 1)
        self.assertEqual(guest(SUM), TOTAL)
        self.assertEqual(guest.finish(), (0, ""))


class LostFolder(Case):
    def check_exit_codes(self, start):
        guest = start()
        self.assertEqual(guest(SUM), TOTAL)
        code, log = guest.finish()
        self.assertEqual(code, 0, log)
        self.assertNotIn("no CUDA launch", log)
        guest = start()
        self.assertEqual((guest(FAULT), guest.finish()[0]), (719, 1))
        guest = start("--timeout", "20ms")
        self.assertEqual((guest("launch('await') or sync()"), guest.finish()[0]), (CANCELLED, 1))

    def test_removed_in_mid_run(self):
        def start(*options):
            guest = self.start("--report", os.devnull, "--trace", self.folder / "trace.json", *options)
            shutil.rmtree(self.runs_folder)
            return guest

        self.check_exit_codes(start)

    def test_removed_before_the_program_uses_the_device(self):
        wrapper = ["sh", "-c", 'rm -r "$0" && exec "$@"', self.runs_folder]
        self.check_exit_codes(lambda *options: self.start(*options, wrapper=wrapper))

    def test_missing_from_the_start(self):
        self.environment |= dict.fromkeys(("LONGHAUL_RUNTIME_DIR", "TMPDIR"), str(self.folder / "missing"))
        self.check_exit_codes(self.start)

    def test_full(self):
        # The limit leaves room for the messages on stderr, but for none of the program's files in the folder.
        wrapper = ["sh", "-c", 'ulimit -f 4 && exec "$@"', "sh"]
        self.check_exit_codes(lambda *options: self.start(*options, wrapper=wrapper))

    def test_a_pause_ends_once_nobody_can_end_it(self):
        guest = self.start()
        self.longhaul("pause")
        guest.send(SUM)
        self.wait_until_held()
        shutil.rmtree(self.runs_folder)
        self.assertEqual(guest.answer(), TOTAL)

    def test_a_report_outlasts_a_logout(self):
        login, report = self.folder / "login", self.folder / "report.json"
        login.mkdir()
        self.environment |= {"LONGHAUL_RUNTIME_DIR": "", "XDG_RUNTIME_DIR": str(login)}
        guest = self.start("--report", report)
        shutil.rmtree(login)
        self.assertEqual(guest(SUM), TOTAL)
        self.assertEqual(guest.finish(), (0, ""))
        self.assertEqual(
            [kernel["name"] for kernel in json.loads(report.read_text())["kernels"]], ["count_up"]
        )
