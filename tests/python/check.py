#!/usr/bin/env python3
"""Runs each script of front_ends/ on a GPU, natively and under longhaul, and compares what it prints.

A script prints a line for each long kernel: its name and a digest of its output. Each of those must have
suspended, whether the framework's cache was cold, warmed under longhaul or warmed by a native run. A line
that starts with "#" is about short kernels, and need only be the same. A front end that is not installed is
skipped.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent / "front_ends"
CACHE_VARIABLES = [
    *("XDG_CACHE_HOME", "LONGHAUL_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR"),
    *("TRITON_CACHE_DIR", "TRITON_HOME", "TORCH_EXTENSIONS_DIR", "TORCH_CUDA_ARCH_LIST"),
    *("PYCUDA_CACHE_DIR", "WARP_CACHE_PATH", "JAX_COMPILATION_CACHE_DIR"),
]
# Warp and Taichi print other lines too.
RESULT_LINE = re.compile(r"^\S+ [0-9a-f]{16}\n", re.MULTILINE)
FRAMEWORK_FILES = (".cubin", ".nbc", ".so")
TELLING_WORDS = ("cubin", "selected", "not rewritten", "no companion", "JIT log", "cannot", "NVRTC")


@dataclass
class Case:
    name: str
    script: str
    needs: str  # Modules, and programs with a "$" in front.
    environment: dict = field(default_factory=dict)
    cached: bool = False  # A second run must compile nothing.
    passes_through: str = ""  # A long kernel without PTX, which must be named.
    short_threads: str = (
        ""  # A long kernel whose threads need not suspend, but which must take several slices.
    )
    runs_on_cpu: bool = False

    def obstacle(self, device):
        if device == "cpu" and not self.runs_on_cpu:
            return "it is checked only on a GPU"
        for need in self.needs.split():
            if not (shutil.which(need[1:]) if need[0] == "$" else importlib.util.find_spec(need)):
                return f"{need.lstrip('$')} is not installed"
        return None


def cases():
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    gpu = subprocess.check_output(query, text=True).split()[0] if shutil.which(query[0]) else "9.0"
    jax = {
        "JAX_PLATFORMS": "cuda",
        "JAX_COMPILATION_CACHE_DIR": "jax-cache",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        # Tuning may choose other kernels in each run, which round otherwise.
        "XLA_FLAGS": "--xla_gpu_autotune_level=0",
    }
    return [
        Case("cupy", "cupy_kernels.py", "cupy", cached=True),
        Case("cupy-link", "cupy_link.py", "cupy", cached=True),
        Case("cupy-library", "cupy_library.py", "cupy", cached=True),
        Case("numba", "numba_kernels.py", "numba_cuda", cached=True),
        Case("numba-link", "numba_link.py", "numba_cuda"),
        Case("triton", "triton_kernels.py", "triton torch"),
        Case("torch-inline", "torch_inline.py", "torch $nvcc", {"TORCH_CUDA_ARCH_LIST": gpu}),
        Case("torch-setup", "torch_setup.py", "torch $nvcc"),
        Case("torch-own", "torch_own.py", "torch", passes_through="spin_kernel"),
        Case("jax", "jax_kernels.py", "jax jax_plugins", jax, short_threads="input_reduce_fusion"),
        Case("pallas", "pallas_kernels.py", "jax jax_plugins", jax),
        Case("pycuda", "pycuda_kernels.py", "pycuda $nvcc", cached=True, runs_on_cpu=True),
        Case("warp", "warp_kernels.py", "warp", cached=True, runs_on_cpu=True),
        Case("taichi", "taichi_kernels.py", "taichi", {"TI_SKIP_VERSION_CHECK": "ON"}, runs_on_cpu=True),
        Case("ptxas", "child_tools.py", "numpy $ptxas", runs_on_cpu=True),
        Case("nvlink", "child_tools.py", "numpy $ptxas $nvlink", {"LINK": "1"}, runs_on_cpu=True),
    ]


@dataclass
class Run:
    title: str
    out: str
    err: str
    kernels: list | None  # None for a native run.
    problems: list


class Home:
    """A user's home with empty caches. Numba's is beside the script."""

    def __init__(self, folder, case, options):
        self.folder, self.case, self.options = folder, case, options
        shutil.copytree(SCRIPTS, folder, ignore=shutil.ignore_patterns("__pycache__"))
        inherited = {name: value for name, value in os.environ.items() if name not in CACHE_VARIABLES}
        self.environment = inherited | {"HOME": str(folder), "LONGHAUL_LOG": "debug"} | case.environment

    def run(self, title, sliced):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        command = [sys.executable, self.case.script, str(self.options.steps)]
        run = [self.options.longhaul, "run", *(["--device", "cpu"] if self.options.device == "cpu" else [])]
        if sliced:
            command = [*run, "--slice", "5ms", "--report", report, "--", *command]
        elif self.options.device == "cpu":
            command = [*run, "--slice", "off", "--", *command]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, start_new_session=True, **pipes
        ) as process:
            try:
                out, err = process.communicate(timeout=max(self.options.deadline - time.monotonic(), 0.1))
                problems = [f"exit status {process.returncode}"] if process.returncode else []
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                out, err = process.communicate()
                problems = ["out of time"]
        kernels = json.loads(report.read_text())["kernels"] if report.exists() else []
        return Run(title, "".join(RESULT_LINE.findall(out)), err, kernels if sliced else None, problems)

    def cached_code(self):
        files = (path for path in self.folder.rglob("*") if path.suffix in FRAMEWORK_FILES)
        return {path: path.stat().st_mtime_ns for path in files}


def native_first(home):
    runs = [home.run("native", False)]
    before = home.cached_code()
    runs += [home.run("warm from native", True), home.run("native again", False)]
    after = home.cached_code()
    runs[-1].problems += [f"{path.name} was rebuilt" for path in before if after.get(path) != before[path]]
    return runs


def longhaul_first(home):
    runs = [home.run("cold", True), home.run("warm from longhaul", True)]
    if home.case.cached and "recorded the PTX" in runs[-1].err:
        runs[-1].problems.append("it compiled again")
    return runs


def judge(case, run, native):
    """Adds to the run's problems, and returns its suspensions."""
    if not run.out or run.out != native.out:
        run.problems.append(f"printed {run.out.split()}, and natively {native.out.split()}")
    if run.kernels is None:
        return 0
    total = 0
    for name in (line.split()[0] for line in native.out.splitlines() if line[0] != "#"):
        rows = [row for row in run.kernels if name in row["symbol"]]
        suspensions = sum(row["suspensions"] for row in rows)
        total += suspensions
        if suspensions == 0:
            run.problems.append(f"{name} never suspended: {[row['reason'] for row in rows]}")
    if name := case.short_threads:
        cut = (row for row in run.kernels if row["method"] == "threads" and row["slices"] > row["launches"])
        if not any(name in row["symbol"] for row in cut):
            run.problems.append(f"{name} was not cut into slices from its PTX")
    if name := case.passes_through:
        if not any(name in row["symbol"] and row["reason"] and row["cure"] for row in run.kernels):
            run.problems.append(f"the report gives no reason and cure for {name}")
        if not any("warning" in line and name in line for line in run.err.splitlines()):
            run.problems.append(f"no warning names {name}")
    return total


def explain(run):
    print(f"  {run.title}: {'; '.join(run.problems)}")
    lines = run.err.splitlines()
    debug = [line for line in lines if "debug:" in line and any(word in line for word in TELLING_WORDS)]
    for line in debug[-12:] + [line for line in lines if "debug:" not in line][-12:]:
        print(f"    {line[:240]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("longhaul", type=os.path.abspath)
    parser.add_argument("case", nargs="*", help="default: all")
    parser.add_argument(
        "--steps", type=int, help="of each long loop; default: 20 million, or 10,000 on the CPU device"
    )
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for everything")
    parser.add_argument("--logs", type=Path, help="a file for the stderr of every run")
    options = parser.parse_intermixed_args()
    options.steps = options.steps or (10_000 if options.device == "cpu" else 20_000_000)
    began = time.monotonic()
    options.deadline = began + options.timeout
    known = {case.name: case for case in cases()}
    if unknown := set(options.case) - set(known):
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(known)}")
    chosen = []
    for name in dict.fromkeys(options.case or known):
        if obstacle := known[name].obstacle(options.device):
            print(f"{name:13} skipped: {obstacle}")
        else:
            chosen.append(known[name])
    if not chosen:
        sys.exit("no front end could be checked")

    failures, logs = 0, []
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(2 * len(chosen)) as pool:
        started = [
            [
                pool.submit(order, Home(Path(root, f"{case.name}-{order.__name__}"), case, options))
                for order in (native_first, longhaul_first)
            ]
            for case in chosen
        ]
        for case, futures in zip(chosen, started, strict=True):
            runs = [run for future in futures for run in future.result()]
            counts = {run.title: judge(case, run, runs[0]) for run in runs}
            failed = [run for run in runs if run.problems]
            shown = ", ".join(f"{run.title} {counts[run.title]}" for run in runs if run.kernels is not None)
            rows = runs[-1].kernels
            sliced = f"{sum(row['sliced'] for row in rows)} of {len(rows)} kernels sliced"
            print(f"{case.name:13} {'FAILS' if failed else 'holds'}  {sliced}; suspensions: {shown}")
            for run in failed[:1]:
                explain(run)
            for run in failed[1:]:
                print(f"  {run.title}: {'; '.join(run.problems)[:300]}")
            failures += bool(failed)
            logs += [f"{case.name}: {row['name'][:80]}: {row['reason']}\n" for row in rows if row["reason"]]
            logs += [f"==== {case.name}, {run.title}\n{run.out}{run.err}" for run in runs]
    if options.logs:
        options.logs.write_text("".join(logs))
    print(f"{len(chosen) - failures} of {len(chosen)} hold, in {time.monotonic() - began:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
