"""The Python package, in an interpreter that `longhaul run` has not started."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from session import ENDLESS, LONGHAUL, PATIENCE_S, Case, wait_for

ROOT = Path(LONGHAUL).parents[1]
HERE = Path(__file__).parent
PROTECT = "import longhaul; longhaul.protect(device='cpu', slice='2ms')"
SUM = "put(2, 0) or launch('count_up', 100000, 2) or sync() or words[2]"
TOTAL = 5000050000
STUCK = "check(launch('await') or sync())"


class PythonCase(Case):
    def setUp(self):
        super().setUp()
        self.environment |= {
            "LONGHAUL_ROOT": str(ROOT),
            "PYTHONPATH": str(HERE.parents[1] / "python"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def protected(self):
        return self.start(prelude=PROTECT)

    def python(self, source, code=0):
        """Its stdout, or its stderr if it should fail."""
        command = [sys.executable, "-S", "-c", f"import ctypes, os, sys, longhaul\n{source}"]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=PATIENCE_S
        )
        self.assertEqual(done.returncode, code, done.stderr)
        return done.stderr if code else done.stdout

    def assert_usable(self, guest):
        self.assertEqual(guest(f"sync(), {SUM}"), [0, TOTAL])


def attempt(*lines):
    return f"attempt({chr(10).join(lines)!r})"


class Protect(PythonCase):
    def test_slices_reports_and_leaves_nothing_behind(self):
        guest = self.protected()
        guest("launch('await')")
        self.kernel("await", trend="unchanged", pid=guest.pid)
        self.assertEqual(guest("longhaul.status()['kernels'][0]['name']"), "await")
        self.assertEqual(guest("put(0, 1) or sync()"), 0)
        (kernel,) = guest("longhaul.report()")["kernels"]
        self.assertEqual((kernel["method"], kernel["suspensions"] > 0), ("threads", True))
        self.assertEqual([run["pid"] for run in self.runs()], [guest.pid])
        self.assertEqual(guest.finish(), (0, ""))
        self.assertEqual(list(self.runs_folder.iterdir()), [])

    def test_sets_the_variables_that_run_sets(self):
        self.environment |= {"TORCH_CUDA_ARCH_LIST": "8.6", "CUPY_CACHE_DIR": "/mine"}
        show = "print(sorted(pair for pair in os.environ.items() if pair[0][:4] in ('CUPY', 'NUMB', 'TORC')))"
        command = ["run", "--device", "cpu", "--", sys.executable, "-Sc", f"import os; {show}"]
        variables = self.python(f"{PROTECT}; {show}")
        self.assertEqual(variables, self.longhaul(*command))
        self.assertIn("8.6+PTX", variables)

    def test_says_when_it_is_too_late(self):
        start = f"ctypes.CDLL('{ROOT}/lib/longhaul/cpu/libcuda.so.1').cuInit(0)"
        self.assertRegex(
            self.python(f"{start}; {PROTECT}", 1), "longhaul.TooLate: .*before the first use of CUDA"
        )

    def test_bad_arguments_are_named_and_change_nothing(self):
        for arguments, says in (
            ("device='tpu'", "ValueError: there is no device 'tpu'"),
            ("device='cpu', slice='soon'", "ValueError: slice: 'soon'"),
            ("device='cpu', slice=0.05", "TypeError: slice must be a string"),
            ("device='cpu', allow='all'", "ValueError: allow: "),
        ):
            source = f"try: longhaul.protect({arguments})\nfinally: {PROTECT}; print('ok', file=sys.stderr)"
            self.assertRegex(self.python(source, 1), f"(?s)^ok.*{says}")
        again = f"{PROTECT}; longhaul.protect(); {PROTECT}; longhaul.protect(slice='1s')"
        self.assertIn("protected already, with slice='2ms'", self.python(again, 1))
        for call in ("timeout(0)", "timeout(float('nan'))", "duty(50)", "progress(delay=-1)"):
            self.assertIn("ValueError", self.python(f"longhaul.{call}", 1))

    def test_under_run_it_joins_that_run(self):
        guest = self.start()
        guest(attempt("import longhaul; longhaul.protect(slice='1h')"))
        self.assertEqual(guest("longhaul.status()['command']"), self.runs()[0]["command"])
        self.assertEqual(guest(attempt(f"with longhaul.timeout(0.05): {STUCK}")), "TimedOut")
        self.assertEqual((len(self.runs()), guest.finish()), (1, (0, "")))

    def test_the_exit_of_a_fork_leaves_the_run(self):
        source = f"{PROTECT}\nif os.fork() == 0: sys.exit()\nos.wait(); print(longhaul.report())"
        self.assertEqual(self.python(source), "{'kernels': []}\n")

    def test_plain_data_does_not_start_cuda(self):
        self.environment["LONGHAUL_DEVICE"] = "cpu"
        source = f"""print([gpu['name'] for gpu in longhaul.devices()], 'verdict' in longhaul.doctor())
print([k['name'] for k in longhaul.inspect('{HERE.parent}/control/kernels.ptx', kernel='wand')['kernels']])
longhaul.protect()"""
        self.assertEqual(self.python(source), "['longhaul CPU device'] True\n['wander']\n")
        self.assertRegex(self.python("longhaul.inspect('--help')", 1), "longhaul.Error: .*/--help")


class Blocks(PythonCase):
    def test_a_timeout_raises_and_keeps_memory_however_the_block_waits(self):
        guest = self.protected()
        guest("device_word(77)")
        for body in (
            STUCK,
            "launch('await'); sync()",
            "launch('await')",
            "steps(lambda: launch('bump', 1, 3))",
        ):
            self.assertEqual(guest(attempt(f"with longhaul.timeout(0.05): {body}")), "TimedOut", body)
            self.assertEqual(guest("device_word()"), [0, 77])
        self.assert_usable(guest)
        self.assertEqual(guest.finish(), (0, ""))

    def test_blocks_nest_and_pass_other_outcomes_on(self):
        guest = self.protected()
        inner = ["  try:", f"    with longhaul.timeout(0.02): {STUCK}", "  except TimeoutError: pass"]
        self.assertIsNone(guest(attempt("with longhaul.timeout(1e30):", *inner, f"  total = {SUM}")))
        self.assertEqual(guest("total"), TOTAL)
        self.assertEqual(
            guest(attempt(f"with longhaul.timeout(0.02), longhaul.timeout(1e3): {STUCK}")), "TimedOut"
        )
        self.assertEqual(
            guest(attempt("with longhaul.cancellable(): launch('await'); 1 / 0")), "ZeroDivisionError"
        )
        self.assertEqual(guest("put(0, 1) or sync()"), 0)

    def test_duty_spaces_launches(self):
        guest = self.protected()
        block = ["with longhaul.duty(0.2):", "  for _ in range(12): launch('linger', 6_000_000)"]
        guest(attempt("began = time.monotonic()", *block, "took = time.monotonic() - began"))
        self.assertGreater(guest("took"), 10 * 0.006 * 5 - 0.002)
        self.assertEqual(guest("sync(), words[0]"), [0, 12])

    def test_progress_goes_to_a_callback_which_may_cancel(self):
        guest = self.protected()
        watch = [
            "def watch(run):",
            "  if any(kernel['fraction'] for kernel in run['kernels']): longhaul.cancel()",
            f"with longhaul.progress(watch, delay=0): launch('count_up', {ENDLESS})",
        ]
        self.assertEqual(guest(attempt(*watch)), "Cancelled")
        self.assert_usable(guest)

    def test_pause_and_cancel_reach_it_from_outside(self):
        guest = self.protected()
        guest.send(attempt("with longhaul.progress(delay=0): steps(lambda: launch('bump'))"))
        wait_for(lambda: "top kernel bump" in guest.log.read_text())
        self.longhaul("pause")
        self.wait_until_held()
        self.longhaul("cancel")
        self.assertEqual(guest.answer(), "Cancelled")
        self.assert_usable(guest)
        self.assertEqual(guest.finish()[0], 1)


class Interrupts(PythonCase):
    def test_the_first_one_cancels_and_lifts_the_blocks_limits(self):
        guest = self.protected()
        guest("device_word(77)")
        # A compiled front end raises without running any Python, so the handler runs on entering __exit__.
        compiled = "launch('await'); list(map([0].__getitem__, iter(sync, 0)))"
        for body in (STUCK, compiled, "launch('await')"):
            guest.send(attempt(f"with longhaul.duty(0.5): {body}"))
            self.kernel("await", trend="unchanged")
            os.kill(guest.pid, signal.SIGINT)
            self.assertEqual(guest.answer(), "Interrupted")
            self.assertEqual(guest("device_word(), longhaul._blocks._open"), [[0, 77], []])
        guest.send(STUCK)
        self.kernel("await", trend="unchanged")
        os.kill(guest.pid, signal.SIGINT)
        self.assertEqual(guest.answer(), "KeyboardInterrupt")
        guest("sync()")  # The interrupt may have come before the cell's own.
        self.assert_usable(guest)
        self.assertEqual(guest.finish()[0], 1)

    def test_a_handler_that_is_set_later_keeps_the_first_one(self):
        guest = self.protected()
        guest("globals().update(cell_handler=lambda *_: put(0, 1))")
        guest.send(attempt("with longhaul.cancellable():", "  launch('await', 1, 2); input(); put(2, 1)"))
        self.kernel("await", trend="unchanged")
        os.kill(guest.pid, signal.SIGINT)
        wait_for(lambda: "a second Ctrl-C cancels it" in guest.log.read_text())
        self.assertEqual((guest("go on"), guest("words[0]"), guest.finish()[0]), (None, 1, 0))
