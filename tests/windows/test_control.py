import fcntl
import json
import os
import pty
import select
import struct
import termios

from programs import FOREVER, importer
from wine import LONGHAUL, PATIENCE, WineTest, wait_for

RUN = (LONGHAUL, "run", "--device", "cpu", "--slice", "50us")


class Control(WineTest):
    def runs(self):
        return json.loads(self.longhaul("status", "--json").stdout)["runs"]

    def wait_for_state(self, state):
        return wait_for(
            lambda: [kernel for run in self.runs() for kernel in run["kernels"] if kernel["state"] == state]
        )[0]

    def test_progress_status_pause_and_cancel(self):
        run = self.start(*RUN, "--progress", "json", "--heartbeat", "20ms", "--", importer(), FOREVER)
        self.assertEqual(json.loads(run.stderr.readline())["name"], "mix")
        self.wait_for_state("running")
        self.assertIn("mix", self.longhaul("status").stdout)
        self.longhaul("pause")
        slices = self.wait_for_state("paused")["slices"]
        self.assertEqual(self.wait_for_state("paused")["slices"], slices)
        self.longhaul("resume")
        wait_for(lambda: self.wait_for_state("running")["slices"] > slices)
        self.longhaul("cancel")
        self.assertRegex(self.finish(run, code=3).stdout, r"^error \d+")
        self.assertEqual(self.runs(), [])
        self.assertEqual(list(self.folder.glob("longhaul-*/*")), [])

    def test_a_killed_run_takes_its_program_along(self):
        run = self.start(*RUN, "--", importer(), FOREVER)
        self.wait_for_state("running")
        self.wine("taskkill", "/f", "/pid", self.runs()[0]["pid"])
        run.communicate(timeout=PATIENCE)  # The program holds the pipes too.
        wait_for(lambda: not self.runs())

    def press_ctrl_c(self, *mode, code, twice=False):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
        terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
        run = self.start(
            *RUN,
            "--",
            importer(),
            FOREVER,
            *mode,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **terminal,
        )
        screen = bytearray()

        def shows(text):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 4096))
            return text in screen

        wait_for(lambda: shows(b"mix"))
        os.write(ours, b"\x03")
        if twice:
            wait_for(lambda: shows(b"second"))
            os.write(ours, b"\x03")
        wait_for(lambda: shows(b"incomplete"))
        self.finish(run, code)
        return shows

    def test_ctrl_c_ends_a_program_that_exits_on_it(self):
        self.assertTrue(self.press_ctrl_c("exit-on-ctrl-c", code=0xC000013A % 256)(b"stopped"))

    def test_a_second_ctrl_c_cancels_the_kernel_of_a_program_that_handles_it(self):
        self.assertTrue(self.press_ctrl_c("handle-ctrl-c", code=3, twice=True)(b"interrupt"))
