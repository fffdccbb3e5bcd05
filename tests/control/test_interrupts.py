"""Ctrl-C, and the SIGINT with which a notebook interrupts a cell."""

import os
import signal

from session import Case, wait_for

CANCELLED = 909
OFFER = "await goes on; a second Ctrl-C cancels it"


class Interrupts(Case):
    def test_two_ctrl_cs_end_an_endless_kernel_whatever_the_program_does_with_it(self):
        for setup, outcome in (
            ("libc.signal(2, None)", -signal.SIGINT),
            ("libc.signal(2, libc.exit)", 2),
            ("signal.signal(2, lambda *_: put(7, 1))", [CANCELLED, 1]),
            ("libc.signal(2, None), signal.pthread_sigmask(signal.SIG_BLOCK, [2])", [CANCELLED, 0]),
        ):
            with self.subTest(setup):
                terminal = self.terminal()
                guest = self.start("--quiet", terminal=terminal)
                guest.send(f"({setup},) and [launch('await') or sync(), (lambda: words[7])()]")
                self.kernel("await", pid=guest.pid, state="running")
                os.write(terminal.master, b"\x03")
                if isinstance(outcome, list):
                    wait_for(lambda t=terminal: t.read() and OFFER in t.raw)
                    self.assertFalse(guest.has_answer())
                    os.write(terminal.master, b"\x03")
                    self.assertEqual(guest.answer(), outcome)
                self.assertEqual(guest.finish()[0], 1 if isinstance(outcome, list) else outcome)
                if outcome != 2:
                    wait_for(lambda t=terminal: t.read() and "the results are incomplete" in t.raw)

    def test_the_first_one_during_a_kernel_belongs_to_the_handler(self):
        guest = self.start()
        guest("globals().update(cell_handler=lambda *_: put(7, words[7] + 1))")
        for turn, interrupt in enumerate((os.killpg, os.kill), 1):
            guest("put(0, 0)")
            guest.send(
                "[launch('await', 1, 0, True), launch('await', 1, 0, True), input(), put(0, 1), sync()][-1]"
            )
            wait_for(lambda: [kernel["state"] for kernel in self.runs()[0]["kernels"]] == 2 * ["running"])
            interrupt(guest.run.pid, signal.SIGINT)
            wait_for(lambda t=turn: guest.log.read_text().count(OFFER) == t)
            self.assertEqual(guest("go on"), 0)
        self.assertEqual(guest("words[7]"), 2)
        code, log = guest.finish()
        self.assertEqual((code, log.count("\n")), (0, 2), log)

    def test_a_notebook_keeps_its_interpreter_and_its_memory(self):
        # In a session of its own, as under a Jupyter server, so that `run` never sees the signal.
        guest = self.start("--interrupt", "cancel", wrapper=["setsid", "--wait"])
        guest("device_word(77)")
        own_handler = guest("handler_address()")
        for interrupt in (os.kill, os.killpg):
            guest.send("launch('await') or sync()")
            self.kernel("await", state="running")
            interrupt(guest.pid, signal.SIGINT)
            self.assertEqual(guest.answer(), "KeyboardInterrupt")
            guest("sync()")  # The interrupt may have come before the cell's own.
            self.assertEqual(guest("device_word()"), [0, 77])
        wait_for(lambda: guest("handler_address()") == own_handler)

        # The job dates from an earlier cell, whose handler has since been replaced.
        guest("launch('await')")
        self.kernel("await", state="running")
        guest.send(f"[all(iter(lambda: handler_address() == {own_handler}, False)), say(2), sync()]")
        self.assertEqual(guest.answer(), 2)
        os.kill(guest.pid, signal.SIGINT)
        self.assertEqual(guest.answer(), "KeyboardInterrupt")
        wait_for(lambda: not self.runs()[0]["kernels"])
        guest("sync()")
        self.assertEqual(guest("launch('count_up', 100000, 2) or sync() or words[2]"), 5000050000)
        code, log = guest.finish()
        self.assertEqual((code, log.count("an interrupt cancelled await")), (1, 3), log)

    def test_one_that_is_ignored_or_finds_no_job_changes_nothing(self):
        guest = self.start()
        self.assertEqual(guest("signal.raise_signal(2)"), "KeyboardInterrupt")
        guest("launch('await')")
        self.kernel("await", state="running")
        os.killpg(guest.run.pid, signal.SIGINT)  # Between cells.
        slices = self.kernel("await", trend="unchanged")["slices"]
        wait_for(lambda: self.kernel("await")["slices"] > slices)
        self.assertEqual(guest("put(0, 1) or sync()"), 0)
        self.assertEqual(guest.finish(), (0, ""))
