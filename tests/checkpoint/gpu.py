#!/usr/bin/env python3
"""On a GPU: kills each program three times under --checkpoint, and expects the native output."""

import argparse
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import runs

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE.parent.parent / "workloads"
FEATURES = ["ops", "random", "rng", "matmul", "fft", "sort", "sum"]
SCRIPTS = {
    "cupy": [HERE / "cupy_script.py"],
    **{f"cupy-{feature}": [HERE / "cupy_simulation.py", feature] for feature in FEATURES},
    "cupy-all": [HERE / "cupy_simulation.py", ",".join(FEATURES)],
    "torch": [HERE / "torch_training.py"],
    "jax": [HERE / "jax_loop.py"],
}
PROGRAMS = ["sqrt_sum", "voxel_eigen", "sgemm", "local_pointers", "module_state", "cupy"]
PROGRAMS += ["cupy-all", "torch", "jax"]
TRIAL_SCALE = 0.2
KILLS = 3


def build(name, scratch):
    if name in SCRIPTS:
        return [sys.executable, *SCRIPTS[name]]
    own = {"iterate": "guest", "reset": "guest", "conditional": "conditional", "simulation": "simulation"}
    source = HERE / f"{own[name]}.cu" if name in own else WORKLOADS / f"{name}.cu"
    flags = re.search(r"^// nvcc-flags:(.*)|\Z", source.read_text(), re.M)[1] or ""
    nvcc = ["nvcc", "-O3", "-std=c++17", "-arch=sm_90", f"-I{WORKLOADS}", *flags.split()]
    subprocess.run([*nvcc, source, "-ldl", "-o", scratch / name], check=True)
    return [scratch / name, name] if source.stem == "guest" else [scratch / name]


def run_natively(command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=runs.PATIENCE_S)


def scaled(command, seconds):
    if command[-1] in ("iterate", "reset"):
        return [*command, str(int(100_000 * seconds))]
    trial_ms = float(re.search(r"elapsed_ms (\S+)", run_natively([*command, str(TRIAL_SCALE)]).stderr)[1])
    return [*command, f"{TRIAL_SCALE * seconds * 1000 / trial_ms:.4f}"]


def check(longhaul, folder, command, seconds, is_alone):
    expected = run_natively(command).stdout
    chance = random.Random(folder.name)
    interval = seconds / 10
    options = ["--checkpoint", folder, "--checkpoint-every", f"{interval}s"]
    saved, notes = None, []
    for kills in range(KILLS + 1):
        run = runs.Run([longhaul, "run", *options, "--", *command])
        if kills < KILLS:
            run.until("saved")
            # The second kill comes during a write, when the most is lost.
            if kills == 1:
                run.until("taking")
            deadline = time.monotonic() + (0 if kills == 1 else chance.uniform(0, interval))
            while time.monotonic() < deadline and run.next_event():
                pass
            run.signal_all(signal.SIGKILL)
        run.finish().check_interval(interval)
        assert run.code == (
            -signal.SIGKILL if kills < KILLS else 0
        ), f"run {kills} gave {run.code}: {run.messages}"
        assert not re.search("warning:.*checkpoint", run.messages), run.messages
        if saved:
            assert run.first("restored").work == saved["slices"] > 0, run.messages
        if kills < KILLS:
            saved = runs.inspect(longhaul, folder)
            assert all(event.work <= saved["slices"] for event in run.events if event.kind == "saved")
            redone = max(event.seconds for event in run.events) - saved["elapsed_s"]
            assert (
                redone <= interval or not is_alone
            ), f"{redone:.2f} s are redone, with an interval of {interval} s"
            notes.append(f"launch {saved['launches']} {saved['fraction'] or 0:.0%} ({redone:.2f} s redone)")
    assert run.out == expected, f"printed\n{run.out[-600:]}and not\n{expected[-600:]}"
    return f"scale {command[-1]}, every {interval} s, carried on from " + ", ".join(notes)


def check_simulation(longhaul, scratch):
    """It has seeds, a cubin with no PTX, managed and mapped memory, a pool, and logs that it appends to."""
    cubin, log = scratch / "no_ptx.cubin", scratch / "simulation.log"
    subprocess.run(["nvcc", "-cubin", "-arch=sm_90", HERE / "no_ptx.cu", "-o", cubin], check=True)
    command = [*build("simulation", scratch), "3000", "200000", cubin, log]
    verdict = check(longhaul, scratch / "simulation.saved", command, 5, False)
    rows = log.read_text().splitlines()[1:]
    assert len(rows) == 6000 and rows[:3000] == rows[3000:], "the native run's rows are not there twice"
    print("simulation      ok  ", verdict)


def rehearse(longhaul, folder, command):
    """The driver must start in the confined copy, and the copy must repeat the program's calls."""
    run = runs.Run([longhaul, "run", "--checkpoint", folder, "--rehearse-after", "1ns", "--", *command])
    messages = run.until_message("rehears")
    run.process.terminate()
    assert "has passed" in messages and run.finish().code == 75, messages


def check_conditional_graph(longhaul, scratch):
    """Its kernels would read the variables where they no longer are."""
    command = build("conditional", scratch)
    assert run_natively(command).stdout == "level 2\n"
    run = runs.Run([longhaul, "run", "--checkpoint", scratch / "graph", "--", *command]).finish()
    assert (run.code, run.out) == (1, "") and "conditional or unreadable" in run.messages, run.messages
    print("a conditional graph is refused")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a built or installed tree, with bin/ and lib/")
    parser.add_argument(
        "programs", nargs="*", default=PROGRAMS, help=f"workloads, iterate, reset, or of {list(SCRIPTS)}"
    )
    parser.add_argument("--seconds", type=float, default=10, help="how long each takes alone on the GPU")
    parser.add_argument(
        "--jobs", type=int, default=1, help="how many share the GPU; above 1, times are not judged"
    )
    arguments = parser.parse_args()
    print("address randomisation:", Path("/proc/sys/kernel/randomize_va_space").read_text().strip())

    longhaul = arguments.tree.resolve() / "bin/longhaul"

    def prepare(name):
        """Builds it, and fills the cache, so that compiling is not counted as work."""
        command = build(name, scratch)
        run_natively([longhaul, "run", "--checkpoint", scratch / f"{name}.warm", "--", *command, "0.01"])
        return command

    def attempt(name):
        try:
            saved = scratch / f"{name}.saved"
            verdict = "ok   " + check(longhaul, saved, commands[name], arguments.seconds, arguments.jobs == 1)
            longer = [*commands[name][:-1], f"{10 * float(commands[name][-1]):.4f}"]
            rehearse(longhaul, scratch / f"{name}.rehearsed", longer)
        except (AssertionError, subprocess.SubprocessError) as error:
            verdict = f"FAIL {error!s:.2000}"
        print(f"{name:16}{verdict}", flush=True)
        return verdict.startswith("ok")

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["LONGHAUL_CACHE_DIR"] = str(scratch / "cache")
        with ThreadPoolExecutor() as pool:
            built = list(pool.map(prepare, arguments.programs))
        commands = {
            name: scaled(command, arguments.seconds)
            for name, command in zip(arguments.programs, built, strict=True)
        }
        with ThreadPoolExecutor(arguments.jobs) as pool:
            passed = all(list(pool.map(attempt, commands)))
        check_conditional_graph(longhaul, scratch)
        check_simulation(longhaul, scratch)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
