#!/usr/bin/env python3
"""On a GPU: times two programs with checkpoints and without.

The target is 2% for a kernel with 1 GiB of state, and 5% for a loop of 1 ms launches.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_COST = 0.02
MOST_LOOP_COST = 0.05
LOOP_LAUNCHES = 5000


def timed(command: list[str | Path], log: str = "debug") -> tuple[list[float], str]:
    """The seconds of each launch, and stderr."""
    environment = {**os.environ, "LONGHAUL_LOG": log}
    result = subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=600, check=False
    )
    if result.returncode != 0 or "warning" in result.stderr:
        sys.exit(f"{command} failed: {result.stderr[-2000:]}")
    return [float(ms) / 1000 for ms in re.findall(r"elapsed_ms (\S+)", result.stderr)], result.stderr


def build(name: str, folder: str) -> Path:
    program = Path(folder, name)
    source = ROOT / f"benchmarks/probes/{name}.cu"
    subprocess.run(["nvcc", "-O3", "-arch=sm_90", f"-I{ROOT}/workloads", source, "-o", program], check=True)
    return program


def cost_in_loop(run: list[str | Path], folder: str) -> float:
    """Compares the medians of three runs. The debug log is off, since it has a line for each launch."""
    loop: list[str | Path] = ["--", build("millisecond_loop", folder), str(LOOP_LAUNCHES)]
    saving: list[str | Path] = ["--checkpoint", Path(folder, "loop")]
    plain, saved = (
        statistics.median(timed([*run, *options, *loop], log="")[0][0] for _ in range(3))
        for options in ([], saving)
    )
    print(
        f"{LOOP_LAUNCHES} launches of 1 ms take {plain:.3f} s under run, and {saved:.3f} s with checkpoints"
    )
    return saved / plain - 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a built or installed tree, with bin/ and lib/")
    parser.add_argument("--seconds", type=float, default=30, help="the length of the run with checkpoints")
    parser.add_argument("--every", type=float, default=30, help="seconds between checkpoints")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        program = build("large_state", folder)
        run: list[str | Path] = [arguments.tree.resolve() / "bin/longhaul", "run", "-q"]
        loop_cost = cost_in_loop(run, folder)
        plain = statistics.median(timed([*run, "--", program, "7"])[0])
        options: list[str | Path] = [
            "--checkpoint",
            Path(folder, "saved"),
            "--checkpoint-every",
            f"{arguments.every}s",
        ]
        times, log = timed([*run, *options, "--", program, str(math.ceil(arguments.seconds / plain))])

    saves = log.count("checkpoint: saved")
    if saves < max(arguments.seconds // arguments.every, 1):
        sys.exit(f"only {saves} checkpoints were saved")
    holds = ", ".join(f"{int(ns) / 1e6:.1f}" for ns in re.findall(r"held the device for (\d+)", log))
    cost = statistics.mean(times) / plain - 1
    print(f"under run, a launch takes {plain:.4f} s")
    print(f"saving: {len(times)} launches in {sum(times):.3f} s, median {statistics.median(times):.4f} s")
    print(f"{saves} checkpoints held the device for {holds} ms, and cost {cost:.2%}")
    print(f"in the loop, they cost {loop_cost:.2%}")
    return 0 if cost <= MOST_COST and loop_cost <= MOST_LOOP_COST else 1


if __name__ == "__main__":
    sys.exit(main())
