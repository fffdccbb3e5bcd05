#!/usr/bin/env python3
"""Checks the Python package on a GPU, with no `longhaul run`.

    tests/python_api/gpu.py WHEEL_OR_BUILD_FOLDER [CASE...]

It needs CuPy, numba-cuda and PyTorch. Each is sliced after protect() with the native result, and keeps its
arrays through an interrupt. Then `longhaul pause` must stop a PyTorch loop's use of the GPU within 100 ms.
The case `driver` needs no front end, and with LONGHAUL_DEVICE=cpu it tries this script without a GPU.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
PATIENCE_S = 180
ON_CPU = os.environ.get("LONGHAUL_DEVICE") == "cpu"
STEPS, ENDLESS = 3_000_000 if ON_CPU else 100_000_000, 2**40
CHURN = """
extern "C" __global__ void churn(float* x, int rounds, int steps) {
  float value = x[threadIdx.x];
  for (int round = 0; round < rounds; ++round)
    for (int i = 0; i < steps; ++i) value = 3.9f * value - 3.9f * value * value;
  x[threadIdx.x] = value;
}
"""


def loops_of(steps):
    return steps // 1_000_000, 1_000_000


# Each returns two functions. One runs a kernel of so many steps, and the other reads an array made before.
def use_cupy():
    import cupy

    kernel, kept = cupy.RawKernel(CHURN, "churn"), cupy.arange(1000)

    def run(steps):
        x = cupy.linspace(0.1, 0.9, 32, dtype=cupy.float32)
        kernel((1,), (32,), (x, *map(cupy.int32, loops_of(steps))))
        return x.get().tolist()

    return run, lambda: int((kept * 2).sum())


def use_numba():
    import numpy
    from numba import cuda, float32

    @cuda.jit
    def churn(x, steps):
        value = x[cuda.threadIdx.x]
        for _ in range(steps):
            value = float32(3.9) * value - float32(3.9) * value * value
        x[cuda.threadIdx.x] = value

    kept = cuda.to_device(numpy.arange(1000))

    def run(steps):
        x = cuda.to_device(numpy.linspace(0.1, 0.9, 32, dtype=numpy.float32))
        churn[1, 32](x, steps)
        return x.copy_to_host().tolist()

    return run, lambda: int(kept.copy_to_host().sum())


def use_torch():
    import torch

    kernel, kept = torch.cuda._compile_kernel(CHURN, "churn"), torch.arange(1000, device="cuda")

    def run(steps):
        x = torch.linspace(0.1, 0.9, 32, device="cuda")
        kernel(grid=(1, 1, 1), block=(32, 1, 1), args=[x, *loops_of(steps)])
        return x.tolist()

    return run, lambda: (kept * 2).sum().item()


def use_driver():
    sys.path.append(str(PROJECT / "examples"))
    from notebook_kernel import Adder

    adder = Adder()
    return adder.add_up, adder.total


def say(value):
    print(json.dumps(value), flush=True)


def guest(name, how):
    """`how` is native, first (protect() comes before the imports) or second."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    import longhaul

    if how == "second" and name != "driver":
        __import__(name)
    if how != "native" or ON_CPU:
        longhaul.protect(slice="off" if how == "native" else None)
    run, read = globals()[f"use_{name}"]()
    say([run(STEPS), read()])
    if how == "native":
        return
    say([k for k in longhaul.report()["kernels"] if "churn" in k["name"] or "add_up" in k["name"]])
    try:
        with longhaul.cancellable():
            run(ENDLESS)
    except longhaul.Interrupted:
        say(time.monotonic())
    say([run(STEPS), read()])


def training_guest(kind):
    """Each step adds 1 to a pinned word from the GPU, so the host can see when the GPU has stopped."""
    import longhaul

    longhaul.protect()
    import threading

    import torch

    width, batch = (1024, 256) if kind == "training" else (4096, 4096)
    layers = [layer for _ in range(6) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
    model, inputs = torch.nn.Sequential(*layers).cuda(), torch.randn(batch, width, device="cuda")
    optimizer = torch.optim.Adam(model.parameters())
    steps, seen = torch.zeros(1, device="cuda"), torch.zeros(1).pin_memory()
    view = seen.numpy()

    def answer():
        for _ in sys.stdin:
            say(float(view[0]))
        os._exit(0)

    threading.Thread(target=answer, daemon=True).start()
    while True:
        optimizer.zero_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        seen.copy_(steps.add_(1), non_blocking=True)
        if kind == "training":
            loss.item()


class Check:
    def __init__(self, source, folder):
        self.failures = 0
        self.environment = os.environ | {
            "LONGHAUL_RUNTIME_DIR": folder,
            "LONGHAUL_CACHE_DIR": f"{folder}/cache",
        }
        if source.suffix == ".whl":
            install = ["pip", "install", "--quiet", "--no-index", "--target", f"{folder}/packages", source]
            subprocess.run([sys.executable, "-m", *install], check=True)
            packages, root = f"{folder}/packages", f"{folder}/packages/longhaul"
            self.environment.pop("LONGHAUL_ROOT", None)
        else:
            packages, root = str(PROJECT / "python"), str(source)
            self.environment["LONGHAUL_ROOT"] = root
        self.environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [packages, os.environ.get("PYTHONPATH")])
        )
        self.program = f"{root}/bin/longhaul"

    def expect(self, holds, text):
        self.failures += not holds
        print("ok  " if holds else "FAIL", text, flush=True)

    @contextlib.contextmanager
    def start(self, *arguments):
        command, pipe = [sys.executable, "-B", __file__, *arguments], subprocess.PIPE
        process = subprocess.Popen(command, env=self.environment, stdin=pipe, stdout=pipe, bufsize=0)

        def answer():
            assert select.select([process.stdout], [], [], PATIENCE_S)[0], "no answer"
            return json.loads(process.stdout.readline())

        try:
            yield process, answer
        finally:
            process.kill()
            process.wait()

    def command(self, *arguments):
        return subprocess.run(
            [self.program, *arguments], env=self.environment, capture_output=True, check=True
        )

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)

    def has_long_kernel(self):
        runs = json.loads(self.command("status", "--json").stdout)["runs"]
        return any(kernel["slices"] > 1 for run in runs for kernel in run["kernels"])

    def front_end(self, name):
        with self.start("--guest", name, "native") as (_, answer):
            native = answer()
        for how in ("first", "second"):
            with self.start("--guest", name, how) as (process, answer):
                result, kernels = answer(), answer()
                suspensions = sum(kernel["suspensions"] for kernel in kernels)
                self.expect(
                    result == native and suspensions > 0,
                    f"{name}, protect() {how}: {suspensions} suspensions; same result: {result == native}",
                )
                self.wait_until(self.has_long_kernel)
                began = time.monotonic()
                process.send_signal(signal.SIGINT)
                took = (answer() - began) * 1e3
                self.expect(
                    answer() == native, f"{name}: interrupted in {took:.0f} ms; its arrays were then read"
                )

    def pause(self, kind):
        """`longhaul pause` returns once the GPU is idle. The target is for a loop that reads its loss."""
        times, stood_still = [], True
        with self.start("--training-guest", kind) as (process, answer):

            def steps():
                process.stdin.write(b"\n")
                return answer()

            count = 50
            for _ in range(10):
                self.wait_until(lambda least=count + 5: steps() > least)
                began = time.monotonic()
                self.command("pause")
                times.append((time.monotonic() - began) * 1e3)
                time.sleep(0.005)  # A copy is not held, and may follow the last kernel.
                count = steps()
                time.sleep(0.5)
                stood_still &= steps() == count
                self.command("resume")
            print("    ", self.command("status").stdout.decode().splitlines()[1].strip())
        self.expect(
            stood_still and (max(times) <= 100 or kind != "training"),
            f"pausing PyTorch ({kind}) took at most {max(times):.0f} ms; it stood still: {stood_still}",
        )


def main(source, *cases):
    with tempfile.TemporaryDirectory() as folder:
        check = Check(Path(source).resolve(), folder)
        for case in cases or ("driver", "cupy", "numba", "torch", "training", "never-waiting"):
            try:
                (check.pause if case in ("training", "never-waiting") else check.front_end)(case)
            except Exception:
                check.expect(False, f"{case}: {traceback.format_exc()}")
        return int(check.failures > 0)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    role = {"--guest": guest, "--training-guest": training_guest}.get(sys.argv[1])
    sys.exit(role(*sys.argv[2:]) if role else main(*sys.argv[1:]))
