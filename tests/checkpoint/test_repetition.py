"""The host code is made to repeat itself, and a rehearsal finds out whether it does."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import unittest

from case import BUILD, GUEST, ScriptCase, native

CAN_FIX_ADDRESSES = (
    shutil.which("setarch") and subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0
)
HAS_LANDLOCK = ctypes.CDLL(None).syscall(444, None, 0, 1) > 0
AT_ONCE = ["--rehearse-after", "1ns"]
SENDS = """
gpu.start()
gpu.send({})
gpu.fold(gpu.function(gpu.load()))
gpu.halt()
"""


class HostTest(ScriptCase):
    def test_time_entropy_and_hashes_repeat_up_to_the_checkpoint_and_are_real_after_it(self):
        program = self.script("""
            import random
            def draw():
                with open("/dev/urandom", "rb") as device:
                    drawn = time.time_ns(), os.urandom(4), device.read(4), random.random(), hash("text")
                print(drawn, flush=True)
                return hash(drawn) % 2**32
            early = draw()
            gpu.start()
            gpu.send(early)
            kernel = gpu.function(gpu.load())
            for step in range(3):
                gpu.send(draw())
                gpu.fold(kernel)
                gpu.halt(str(step))
            print(time.time_ns())
        """)
        first = self.stop(program, "0").out.splitlines()
        second = self.stop(program, "1").out.splitlines()
        before = native(self.script("print(time.time_ns())", "now.py"))
        last = self.expect(0, "carrying on", program).out.splitlines()
        self.assertEqual((len(first), second[:2], last[:3]), (2, first, second))
        self.assertGreater(int(last[-1]), int(before))
        self.assertNotEqual(self.expect(0, "starts afresh", program).out.splitlines()[0], first[0])

    def test_the_replay_can_be_turned_off_and_a_failed_restart_says_so(self):
        program = self.script("os.mkdir(f'{time.time_ns()}-{os.urandom(8).hex()}')" + SENDS.format(1))
        self.expect(75, "", program, env={"STOP": "here"}, cwd=self.scratch)
        self.expect(1, "(?s)FileExistsError.*--no-host-replay", program, cwd=self.scratch)
        self.expect(0, "carrying on", program, "--no-host-replay", cwd=self.scratch)

    def test_a_clock_that_is_read_more_often_does_not_jump_before_the_checkpoint(self):
        reads = """
began = time.monotonic_ns()
times = [time.time_ns() for _ in range(int(sys.argv[1]))]
print(0 <= times[-1] - times[0] <= time.monotonic_ns() - began, flush=True)
"""
        program = self.script(reads + SENDS.format(1))
        self.stop([*program, "1"])
        self.assertEqual(self.expect(0, "carrying on", [*program, "9"]).out, "True\n")

    def test_other_processes_get_real_entropy(self):
        program = self.script("""
            import subprocess
            if os.fork() == 0:
                os.write(1, os.urandom(8).hex().encode() + b"\\n")
                os._exit(0)
            os.wait()
            subprocess.run([sys.executable, "-S", "-c", "import os; print(os.urandom(8).hex())"])
            print(os.urandom(8).hex(), flush=True)
            gpu.start()
            gpu.fold(gpu.function(gpu.load()))
            gpu.halt()
        """)
        first, second = self.stop(program).out.split(), self.expect(0, "carrying on", program).out.split()
        self.assertEqual([a == b for a, b in zip(first, second, strict=True)], [False, False, True])

    def test_a_wait_that_is_timed_by_a_replayed_clock_is_not_cut_short(self):
        program = self.script("""
            import multiprocessing
            semaphore = multiprocessing.Semaphore(0)
            began = time.monotonic()
            semaphore.acquire(timeout=0.1)
            print(time.monotonic() - began > 0.09, flush=True)
            gpu.start()
            gpu.fold(gpu.function(gpu.load()))
            gpu.halt()
        """)
        self.stop(program)
        self.assertEqual(self.expect(0, "carrying on", program).out, "True\n")

    @unittest.skipUnless(CAN_FIX_ADDRESSES, "this system forbids turning address randomisation off")
    def test_an_address_on_the_stack_repeats_whatever_the_environment(self):
        program = [GUEST, "stack_address", "20000"]
        run = self.expect(75, "", program, "--stop-after", "1ns")
        self.assertNotIn("host address", run.messages)
        self.expect(0, "carrying on", program, "--slice", "20ms", env={"MORE": "x" * 501})

    def test_a_stop_promises_only_what_is_known(self):
        program = self.script(SENDS.format(1) + "gpu.fold(gpu.function(gpu.load()))\ngpu.halt('later')")
        self.assertIn("not been tried yet", self.stop(program).messages)
        self.assertFalse(self.inspect()["known_to_repeat"])
        self.assertTrue(self.stop(program, "later").messages.endswith("The same command carries on\n"))
        self.assertTrue(self.inspect()["known_to_repeat"])


@unittest.skipUnless(HAS_LANDLOCK, "this system has no Landlock")
class RehearsalTest(ScriptCase):
    def rehearse(self, program, verdict, code, env=None, **more):
        run = self.start(program, *AT_ONCE, env={"WAIT": "here", **(env or {})}, **more)
        self.assertRegex(run.until_message("rehears"), verdict)
        run.process.send_signal(signal.SIGTERM)
        self.assertEqual(run.finish().code, code, run.messages)
        return run

    def test_a_program_that_repeats_is_promised_a_restart(self):
        program = self.script(SENDS.format("int.from_bytes(os.urandom(4), 'little')"))
        run = self.rehearse(program, "has passed", 75)
        self.assertTrue(run.messages.endswith("The same command carries on\n"), run.messages)
        self.expect(0, "carrying on", program)

    def test_one_that_does_not_is_told_and_does_not_exit_75(self):
        run = self.rehearse(self.script(SENDS.format("os.getpid()")), "CANNOT BE RESTORED.*call 3", 74)
        self.assertNotIn("carries on", run.messages)
        self.assertFalse(self.inspect()["finished"])

    def test_a_program_that_reads_stdin_gets_no_verdict(self):
        (self.scratch / "input").write_text("some text\n")
        with (self.scratch / "input").open() as text:
            run = self.rehearse(self.script(SENDS.format("len(input())")), "reads its stdin", 75, stdin=text)
        self.assertIn("not been tried yet", run.messages)

    def test_nothing_is_taken_from_a_pipe(self):
        path = str(self.scratch / "pipe")
        os.mkfifo(path)
        with open(path, "r+b", buffering=0) as pipe:
            pipe.write(b"abc")
            takes = SENDS.format(f"os.read(os.open({path!r}, os.O_RDONLY), 1)[0]")
            self.rehearse(self.script(takes), "opens a pipe", 75)
            self.assertEqual(pipe.read(9), b"bc")

    def test_a_copy_that_sees_something_else_gives_no_verdict(self):
        rewrites = "open('f', 'w').write('1')\nsent = open('f').read()\nopen('f', 'w').write('22')"
        falls_back = "try: sent = os.mkdir(str(os.getpid())) or ''\nexcept OSError: sent = 'x'"
        inherits = "try: sent = os.pread(int(sys.argv[1]), 1, 0)\nexcept OSError: sent = ''"
        opens_device = "try: sent = str(os.open('/dev/full', os.O_RDONLY))\nexcept OSError: sent = ''"
        with open(__file__) as file:
            for start in (rewrites, falls_back, inherits, opens_device):
                with self.subTest(start):
                    program = [*self.script(start + SENDS.format("len(sent)")), str(file.fileno())]
                    passed = [file.fileno()] if start == inherits else []
                    self.rehearse(program, "could not be rehearsed", 75, cwd=self.scratch, pass_fds=passed)
                    shutil.rmtree(self.folder)

    def test_no_copy_starts_that_might_lack_its_libraries(self):
        preload = {"LD_PRELOAD": f"/proc/self/root{BUILD}/tests/libmpi_stand_in.so"}
        self.rehearse(self.script(SENDS.format(1)), "preloaded through /proc", 75, env=preload)

    def test_no_side_effect_happens_twice(self):
        work = self.scratch / "work"
        work.mkdir()
        (work / "mode").touch(0o600)
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(self.scratch / "server"))
            server.listen()
            server.setblocking(False)
            effects = f"""
import contextlib, socket, subprocess
print("printed", flush=True)
with open("log", "a") as log:
    log.write("row\\n")
with open(f"own-{{os.getpid()}}", "w") as own:
    own.write("text")
for effect in (
    lambda: os.mkdir(f"folder-{{os.getpid()}}"),
    lambda: os.chmod("mode", os.stat("mode").st_mode + 1),
    lambda: subprocess.run("echo row >> log", shell=True),
    lambda: socket.socket(socket.AF_UNIX).connect({server.getsockname()!r}),
):
    with contextlib.suppress(OSError):
        effect()
"""
            run = self.rehearse(self.script(effects + SENDS.format(1)), "has passed", 75, cwd=work)
            server.accept()[0].close()
            self.assertRaises(BlockingIOError, server.accept)
        self.assertEqual(run.out, "printed\n")
        self.assertEqual((work / "log").read_text(), "row\nrow\n")
        self.assertEqual((work / "mode").stat().st_mode & 0o777, 0o601)
        self.assertEqual(len(list(work.iterdir())), 4)
