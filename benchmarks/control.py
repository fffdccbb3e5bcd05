#!/usr/bin/env python3
"""Measures pause, cancel, time left, --duty, interrupts and the cost of progress on a GPU, in two minutes.

    benchmarks/control.py build/bin/longhaul FOLDER_OF_BUILT_WORKLOADS

Every kernel ends by itself within seconds. Processes are only locked and unlocked, never checkpointed.
"""

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import random
import re
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

CANCELLED = 909
# Scales at which each takes about 3 s, on a GPU and on the CPU device.
WORKLOADS = {"sqrt_sum": (3, 0.3), "voxel_eigen": (10, 0.00099), "digit_sum": (4, 0.00099)}

# Runs for `length` nanoseconds. Its first thread counts in `word`.
SPIN_PTX = b"""
.version 7.4
.target sm_70
.address_size 64
.visible .entry spin(.param .u64 word, .param .u64 length) {
  .reg .b64 %address, %end, %now, %count;
  .reg .b32 %thread, %block;
  .reg .pred %more, %first;
  ld.param.u64 %address, [word];
  ld.param.u64 %end, [length];
  mov.u32 %thread, %tid.x;
  mov.u32 %block, %ctaid.x;
  or.b32 %thread, %thread, %block;
  setp.eq.u32 %first, %thread, 0;
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
  mov.u64 %count, 0;
again:
  add.u64 %count, %count, 1;
  @%first st.volatile.u64 [%address], %count;
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %more, %now, %end;
  @%more bra again;
  ret;
}
"""

SPIN_CUDA = r"""
extern "C" __global__ void spin(unsigned long long length) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < length);
}
"""


def say(value: object) -> None:
    print(json.dumps(value), flush=True)


def driver_guest() -> None:
    """Obeys `spin SECONDS`, `sync`, `count` and `memory` on stdin."""
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, function, mapped = (ctypes.c_void_p() for _ in range(4))
    memory, word, size, blocks = ctypes.c_uint64(), ctypes.c_uint64(77), ctypes.c_size_t(8), ctypes.c_int()
    results = [
        cuda.cuInit(0),
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0),
        cuda.cuCtxSetCurrent(context),
        cuda.cuDeviceGetAttribute(ctypes.byref(blocks), 16, 0),  # Multiprocessors.
        cuda.cuModuleLoadData(ctypes.byref(module), SPIN_PTX),
        cuda.cuModuleGetFunction(ctypes.byref(function), module, b"spin"),
        cuda.cuMemHostAlloc(ctypes.byref(mapped), size, 2),
        cuda.cuMemAlloc_v2(ctypes.byref(memory), size),
        cuda.cuMemcpyHtoD_v2(memory, ctypes.byref(word), size),
    ]
    assert mapped.value and not any(results), results
    count = ctypes.c_uint64.from_address(mapped.value)
    say(os.getpid())
    for command, *rest in map(str.split, sys.stdin):
        if command == "spin":
            count.value, length = 0, ctypes.c_uint64(int(float(rest[0]) * 1e9))
            arguments = (ctypes.c_void_p * 2)(ctypes.addressof(mapped), ctypes.addressof(length))
            say(cuda.cuLaunchKernel(function, blocks, 1, 1, 256, 1, 1, 0, None, arguments, None))
        elif command == "sync":
            say([cuda.cuCtxSynchronize(), time.monotonic()])
        elif command == "count":
            say(count.value)
        else:
            word.value = 0
            say([cuda.cuMemcpyDtoH_v2(ctypes.byref(word), memory, size), word.value])


def cupy_guest() -> None:
    cupy = importlib.import_module("cupy")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    values, spin, raised = cupy.arange(1000), cupy.RawKernel(SPIN_CUDA, "spin"), []
    spin((1,), (32,), (cupy.uint64(5e9),))
    say(os.getpid())
    try:
        try:
            cupy.cuda.Device().synchronize()
        except RuntimeError as error:
            raised.append(str(error))
        time.sleep(1)
    except KeyboardInterrupt as interrupt:
        raised += ["KeyboardInterrupt", str(interrupt.__context__)]
    say([raised, time.monotonic()])
    say(int((values * 2).sum()))


class Guest:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.process = process
        self.pid: int = self.answer()

    def send(self, command: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(command.encode() + b"\n")

    def answer(self) -> Any:
        assert self.process.stdout and select.select([self.process.stdout], [], [], 30)[0], "no answer"
        return json.loads(self.process.stdout.readline())

    def ask(self, command: str) -> Any:
        self.send(command)
        return self.answer()


class Benchmark:
    def __init__(self, longhaul: str, workloads: Path, device: str, folder: Path, baseline: str) -> None:
        self.longhaul, self.workloads, self.device, self.folder = longhaul, workloads, device, folder
        self.baseline = baseline
        self.failures = 0

    def check(self, holds: bool, text: str) -> None:
        self.failures += not holds
        print("ok  " if holds else "FAIL", text, flush=True)

    def under_longhaul(self, *options: str) -> list[str]:
        return [self.longhaul, "run", "--device", self.device, *options, "--"]

    @contextlib.contextmanager
    def guest(self, prefix: list[str], kind: str = "--driver-guest") -> Iterator[Guest]:
        command, pipe, log = [*prefix, sys.executable, __file__, kind], subprocess.PIPE, self.folder / "log"
        with log.open("w") as errors:
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, bufsize=0)
        try:
            yield Guest(process)
            process.communicate(timeout=15)
        finally:
            process.kill()
            for line in log.read_text().splitlines()[
                -12 if process.wait() not in (0, 1) or self.failures else -2 :
            ]:
                print("     |", line)

    def command(self, verb: str) -> float:
        """Milliseconds until it returned, which it does once it has taken effect."""
        start = time.monotonic()
        done = subprocess.run([self.longhaul, verb], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return (time.monotonic() - start) * 1e3

    def latency(self, slice_ms: int) -> None:
        chance = random.Random(slice_ms)
        times: dict[str, list[float]] = {"status": [], "pause": [], "cancel": [], "the error": []}
        still, errors = True, set()
        with self.guest(self.under_longhaul("--slice", f"{slice_ms}ms")) as guest:
            for _ in range(6):
                assert guest.ask("spin 5") == 0
                time.sleep(0.05 + chance.random() * slice_ms / 1e3)
                times["status"].append(self.command("status"))
                times["pause"].append(self.command("pause"))
                count = guest.ask("count")
                time.sleep(2 * slice_ms / 1e3)
                still &= guest.ask("count") == count > 0
                self.command("resume")
                guest.send("sync")
                time.sleep(chance.random() * slice_ms / 1e3)
                start = time.monotonic()
                times["cancel"].append(self.command("cancel"))
                error, returned = guest.answer()
                errors.add(error)
                times["the error"].append((returned - start) * 1e3)
            after = [guest.ask("memory"), guest.ask("spin 0.2"), guest.ask("sync")[0]]
        start_up = statistics.median(times.pop("status"))
        for name, values in times.items():
            self.check(
                max(values) - start_up <= slice_ms + 10,
                f"{slice_ms} ms slices: {name} took {statistics.median(values):.1f} ms, at most "
                f"{max(values):.1f}, of which {start_up:.1f} is the command's own start",
            )
        self.check(still, "a paused kernel stood still")
        self.check(errors == {CANCELLED}, f"the program's errors: {errors}")
        self.check(after == [[0, 77], 0, 0], f"memory and a new kernel after the cancels: {after}")
        self.check(guest.process.returncode == 1, f"run's exit code: {guest.process.returncode}")

    def lock(self) -> None:
        cuda = ctypes.CDLL("libcuda.so.1")
        assert cuda.cuInit(0) == 0

        def lock_ms(pid: int) -> float:
            start = time.monotonic()
            result = cuda.cuCheckpointProcessLock(pid, (ctypes.c_uint32 * 16)(5000))  # A timeout in ms.
            took = (time.monotonic() - start) * 1e3
            assert result == 0, f"cuCheckpointProcessLock gave {result} after {took:.0f} ms"
            assert cuda.cuCheckpointProcessUnlock(pid, (ctypes.c_uint64 * 8)()) == 0
            return took

        with self.guest(self.under_longhaul()) as guest:
            guest.ask("spin 2")
            guest.send("sync")
            time.sleep(0.2)
            self.command("pause")
            paused = lock_ms(guest.pid)
            self.command("resume")
            result = guest.answer()[0]
        self.check(
            paused <= 200 and result == 0, f"locking a paused job: {paused:.1f} ms; it then gave {result}"
        )
        with self.guest([]) as guest:
            guest.ask("spin 2")
            time.sleep(0.2)
            print(f"     locking natively, 0.2 s into a kernel of 2 s: {lock_ms(guest.pid):.0f} ms")

    def traced(self) -> list[Any]:
        return [e for e in json.loads((self.folder / "trace").read_text())["traceEvents"] if e["ph"] == "X"]

    def time_left(self, name: str) -> None:
        options = ["--progress", "json", "--heartbeat", "10ms", "--trace", str(self.folder / "trace")]
        program = [str(self.workloads / name), str(WORKLOADS[name][self.device == "cpu"])]
        done = subprocess.run(
            self.under_longhaul(*options) + program, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr[-2000:]
        lines = [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]
        total = max(event["dur"] for event in self.traced()) / 1e6

        def error_at(share: float) -> float:
            line = next(line for line in lines if line["elapsed_s"] >= share * total)
            return float((line["left_s"] or float("nan")) / (total - line["elapsed_s"]) - 1)

        self.check(
            abs(error_at(0.1)) <= 0.2,
            f"{name} took {total:.2f} s; time left was off by {error_at(0.1):+.1%} a tenth of the way in, "
            f"and by {error_at(0.5):+.1%} halfway",
        )

    def duty(self) -> None:
        with self.guest(self.under_longhaul("--duty", "50%", "--trace", str(self.folder / "trace"))) as guest:
            guest.ask("spin 1.5")
            guest.ask("sync")
        slices = [event for event in self.traced() if event["cat"] == "slice"]
        busy = sum(event["dur"] for event in slices[:-1]) / (slices[-1]["ts"] - slices[0]["ts"])
        self.check(
            0.45 <= busy <= 0.51, f"--duty 50%: busy for {busy:.1%} of the time, in {len(slices)} slices"
        )

    def interrupt(self) -> None:
        with self.guest(self.under_longhaul("--interrupt", "cancel"), "--cupy-guest") as guest:
            time.sleep(0.3)
            start = time.monotonic()
            os.kill(guest.pid, signal.SIGINT)
            raised, returned = guest.answer()
            took, total = (returned - start) * 1e3, guest.answer()
        self.check(
            "KeyboardInterrupt" in raised and took < 200 and total == 999_000,
            f"an interrupt in CuPy: {raised} after {took:.1f} ms; its array then summed to {total}",
        )

    def whole_run_progress(self) -> None:
        program = [str(self.workloads / "many_launches"), "0.00099" if self.device == "cpu" else "4"]
        watched = self.under_longhaul("--progress", "plain", "--heartbeat", "100ms")
        unwatched = [self.baseline or self.longhaul, *self.under_longhaul("--quiet")[1:]]

        def loop_ms(prefix: list[str]) -> float:
            done = subprocess.run(prefix + program, capture_output=True, text=True, timeout=60, check=True)
            assert prefix is unwatched or self.device == "cpu" or " launches at " in done.stderr, done.stderr
            return float(re.findall(r"elapsed_ms (\S+)", done.stderr)[0])

        ratio = statistics.median(loop_ms(watched) / loop_ms(unwatched) for _ in range(11))
        self.check(
            ratio <= 1.01,
            f"whole-run progress adds {ratio - 1:+.2%} to many_launches, against {unwatched[0]} with --quiet",
        )

    def run(self) -> int:
        steps: list[tuple[Callable[..., None], list[object]]] = [(self.latency, [50]), (self.latency, [5])]
        steps += [(self.time_left, [name]) for name in WORKLOADS]
        steps += [(step, []) for step in [self.duty, self.whole_run_progress]]
        steps += [(step, []) for step in [self.interrupt, self.lock] if self.device != "cpu"]
        for step, arguments in steps:
            try:
                step(*arguments)
            except Exception:
                self.check(False, f"{step.__name__}{arguments}: {traceback.format_exc()}")
        return int(self.failures > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("longhaul")
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--device", default="auto", help="cpu tries the script itself, without a GPU")
    parser.add_argument("--baseline", default="", help="another longhaul, to measure progress against")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LONGHAUL_RUNTIME_DIR"] = folder  # Other runs are out of reach.
        return Benchmark(
            arguments.longhaul,
            arguments.workloads.resolve(),
            arguments.device,
            Path(folder),
            arguments.baseline,
        ).run()


if __name__ == "__main__":
    {"--driver-guest": driver_guest, "--cupy-guest": cupy_guest}.get(sys.argv[-1], lambda: sys.exit(main()))()
