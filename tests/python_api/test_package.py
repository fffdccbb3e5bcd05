"""The Python package, in an interpreter that `longhaul run` has not started."""

import ast
import os
import shutil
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
CANCELLED = 909
INTERRUPTED = 5  # This is LONGHAUL_ERROR_INTERRUPTED.
STUCK = "check(launch('await') or sync())"
# The guest executes this. The structure is a longhaul_launch_config.
LIBRARY_JOBS = """
import struct
library = longhaul._native._library()
def launch_job(name, count=1):
    function, job = ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuModuleGetFunction(ctypes.byref(function), module, name.encode())
    values = [ctypes.c_uint64(memory.value), ctypes.c_uint64(count)]
    arguments, sizes = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values)), (ctypes.c_uint32 * 2)(8, 8)
    lists = map(ctypes.addressof, (arguments, sizes))
    config = struct.pack('8I8Q', 96, 0, *[1] * 6, 0, 0, 0, function.value, 0, *lists, 2)
    return library.longhaul_launch(config, ctypes.byref(job)), job
def wait_for_job(job):
    return library.longhaul_job_wait(job, ctypes.c_uint64(2**64 - 1), ctypes.byref(ctypes.c_int32()))
"""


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

    def test_sets_the_variables_that_run_sets_but_shares_no_cache_that_ptxas_fills(self):
        self.environment |= {"TORCH_CUDA_ARCH_LIST": "8.6", "CUPY_CACHE_DIR": "/mine"}
        self.environment |= {"PYCUDA_CACHE_DIR": "/mine", "JAX_COMPILATION_CACHE_DIR": "/mine"}
        starts = ("CUPY", "NUMBA", "TORCH", "WARP", "PYCUDA", "JAX")
        show = f"print({{name: value for name, value in os.environ.items() if name.startswith({starts})}})"
        command = ["run", "--device", "cpu", "--", sys.executable, "-Sc", f"import os; {show}"]
        under_run = ast.literal_eval(self.longhaul(*command))
        self.assertEqual(under_run["TORCH_CUDA_ARCH_LIST"], "8.6+PTX")
        self.assertNotIn("/mine", under_run.values())
        apart = {
            "CUPY_CACHE_DIR": under_run["CUPY_CACHE_DIR"] + "-protect",
            "PYCUDA_CACHE_DIR": "/mine",
            "JAX_COMPILATION_CACHE_DIR": "/mine",
        }
        self.assertEqual(ast.literal_eval(self.python(f"{PROTECT}; {show}")), under_run | apart)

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

    def test_under_run_an_idle_cancel_does_not_stop_it(self):
        guest = self.start()
        guest(attempt("import longhaul; longhaul.protect()"))
        self.assertNotIn("stands", self.longhaul("cancel", code=1))
        self.assert_usable(guest)
        self.assertEqual(guest.finish(), (0, ""))

    def test_a_pause_ends_when_the_folder_goes(self):
        for step in ("launch('bump')", "put(0, 1) or launch('await')"):
            guest = self.protected()
            self.longhaul("pause")
            guest.send(f"{step}, sync(), words[0]")
            self.wait_until_held()
            shutil.rmtree(self.runs_folder)
            self.assertEqual(guest.answer(), [0, 0, 1])
            self.assertIn("so its pause ends", guest.finish()[1])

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

    def test_older_work_that_a_block_cancels_keeps_its_error(self):
        guest = self.protected()
        guest("device_word(77)")
        for body in ("pass", "check(sync())", STUCK):
            guest("launch('await')")
            self.assertEqual(guest(attempt(f"with longhaul.timeout(0.02): {body}")), "TimedOut", body)
            self.assertEqual(guest("device_word(), device_word()"), [[CANCELLED, 0], [0, 77]], body)

    def test_older_work_that_a_block_cancels_is_news_for_the_enclosing_block(self):
        guest = self.protected()
        outer = ["with longhaul.cancellable():", "  launch('await')"]
        inner = ["  try:", f"    with longhaul.timeout(0.02): {STUCK}", "  except TimeoutError: pass"]
        self.assertEqual(guest(attempt(*outer, *inner)), "TimedOut")
        self.assert_usable(guest)

    def test_another_thread_is_told_of_its_cancelled_or_dropped_work(self):
        guest = self.protected()
        guest("device_word(77)")
        guest(attempt("import concurrent.futures as f", "pool = f.ThreadPoolExecutor(1)"))
        guest("pool.submit(cuda.cuCtxSetCurrent, context).result()")
        theirs = "pool.submit(launch, {!r}).result()".format
        for body in (theirs("await"), f"launch('await'); {theirs('linger')}"):
            block = f"with longhaul.cancellable(): {body}; longhaul.cancel(); check(sync())"
            self.assertEqual(guest(attempt(block)), "Cancelled")
            self.assertEqual(guest("device_word()"), [0, 77])
            copies = "[pool.submit(device_word).result() for _ in range(2)]"
            self.assertEqual(guest(copies), [[CANCELLED, 0], [0, 77]], body)

    def test_the_thread_of_a_front_end_works_for_the_block(self):
        guest = self.protected()
        # As with a thread that a C library starts, the threading module does not know of this one.
        work = "lambda: (cuda.cuCtxSetCurrent(context), launch('await'), done.set())"
        block = [f"  __import__('_thread').start_new_thread({work}, ())", "  done.wait(); longhaul.cancel()"]
        self.assertEqual(
            guest(attempt("done = threading.Event()", "with longhaul.cancellable():", *block)), "Cancelled"
        )
        self.assert_usable(guest)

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


class LibraryJobs(PythonCase):
    """Jobs of a kernel that cannot be sliced, launched through the C API."""

    def protected(self):
        guest = super().protected()
        self.assertIsNone(guest(attempt(LIBRARY_JOBS)))
        return guest

    def test_a_deadline_refuses_one(self):
        guest = self.protected()
        block = "with longhaul.timeout(1e-9): status, _ = launch_job('linger')"
        self.assertEqual(guest(attempt(block)), "TimedOut")
        self.assertEqual(guest("status, sync(), words[0]"), [INTERRUPTED, 0, 0])

    def test_a_cancel_reaches_one_that_is_queued(self):
        guest = self.protected()
        guest("launch('stubborn', 1, 2)")
        guest(attempt("_, job = launch_job('linger')", "longhaul.cancel(); put(2, 1)"))
        self.assertEqual(guest("wait_for_job(job), words[0]"), [INTERRUPTED, 0])

    def test_duty_spaces_those_that_are_queued(self):
        guest = self.protected()
        block = ["with longhaul.duty(0.2):", "  for _ in range(5): launch_job('linger', 6_000_000)"]
        guest(attempt("launch_job('linger'); sync(); began = time.monotonic()", *block))
        self.assertGreater(guest("time.monotonic() - began"), 4 * 0.006 * 5 - 0.002)
        self.assertEqual(guest("sync(), words[0]"), [0, 6])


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

    def test_one_that_only_python_has_seen_fails_the_run_too(self):
        guest = self.protected()
        block = "with longhaul.cancellable(): {}; raise KeyboardInterrupt".format
        self.assertEqual(guest(attempt(block("pass"))), "KeyboardInterrupt")
        self.assertEqual(guest(attempt(block("launch('await')"))), "Interrupted")
        self.assert_usable(guest)
        code, log = guest.finish()
        self.assertEqual((code, log.count("an interrupt cancelled await")), (1, 1), log)

    def test_a_notebook_says_that_the_stop_button_cancelled_an_earlier_cells_kernel(self):
        guest = self.protected()
        stop = attempt(
            "import longhaul._ipython, types",
            "longhaul._ipython._after_cell(types.SimpleNamespace(error_in_exec=KeyboardInterrupt()))",
        )
        self.assertEqual((guest(stop), guest.log.read_text()), (None, ""))
        guest("launch('await')")
        self.assertIsNone(guest(stop))
        self.assertIn("an earlier one was cancelled, so its results are incomplete", guest.log.read_text())
        self.assert_usable(guest)

    def test_a_handler_that_is_set_later_keeps_the_first_one(self):
        guest = self.protected()
        guest("globals().update(cell_handler=lambda *_: put(0, 1))")
        guest.send(attempt("with longhaul.cancellable():", "  launch('await', 1, 2); input(); put(2, 1)"))
        self.kernel("await", trend="unchanged")
        os.kill(guest.pid, signal.SIGINT)
        wait_for(lambda: "a second Ctrl-C cancels it" in guest.log.read_text())
        self.assertEqual((guest("go on"), guest("words[0]"), guest.finish()[0]), (None, 1, 0))
