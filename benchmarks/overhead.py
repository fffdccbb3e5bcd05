#!/usr/bin/env python3
"""Measures what `longhaul run` costs on a GPU, and prints each figure beside its target.

    benchmarks/overhead.py build/bin/longhaul
    benchmarks/overhead.py build/bin/longhaul --profile sgemm many_launches --slices 50 5
    benchmarks/overhead.py --chart slowdown.svg

Needs nvcc, g++, PyTorch with torchvision, and an otherwise idle GPU. Writes every raw figure to
overhead.json, and exits with 1 if a target is missed or a run fails.
"""

import argparse
import io
import json
import math
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

from measures.bench import WORKLOADS, Bench, Part
from measures.chart import draw
from measures.launches import Overrun, Profile
from measures.long_operations import LongOperations
from measures.memory import Memory
from measures.no_ptx import NoPtx
from measures.process import Failure
from measures.pytorch import PyTorch
from measures.slowdown import HandSplit, ShortJobs, Slowdown
from measures.start_up import PyTorchStartUp, StartUp

# In running order. The first two parts have processes that stay on the GPU until they are done.
PARTS: dict[str, type[Part]] = {
    "pytorch": PyTorch,
    "long-operations": LongOperations,
    "pytorch-start-up": PyTorchStartUp,
    "workloads": Slowdown,
    "no-ptx": NoPtx,
    "hand-split": HandSplit,
    "short-jobs": ShortJobs,
    "start-up": StartUp,
    "memory": Memory,
    "overrun": Overrun,
}
PROFILE: dict[str, type[Part]] = {"profile": Profile}
BUDGET_S = 330
BUDGET_FOR_A_SLICE_LENGTH_S = 40


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    names = sorted(source.stem for source in WORKLOADS.glob("*.cu"))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("longhaul", nargs="?", type=Path, metavar="LONGHAUL", help="the executable; omit it only to --chart")
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    add("--workloads", nargs="+", choices=names, default=names, metavar="NAME", help="default: all")
    add("--profile", nargs="+", choices=names, metavar="NAME", help="only trace these workloads' kernels")
    add("--slices", nargs="+", type=positive, default=[], metavar="MS", help="more slice lengths")
    add("--out", type=Path, default=Path(), metavar="DIR", help="where overhead.json goes (default: here)")
    add(
        "--chart", type=Path, metavar="FILE.svg", help="draw slowdown against slice length from overhead.json"
    )
    add("--build-dir", type=Path, metavar="DIR", help="keeps the programs; referee/judge can share it")
    add("--arch", default="sm_90", help="default: sm_90")
    add("--scale", type=positive, default=1.0, help="each workload's work multiplier")
    add("--repeats", type=int, default=1, help="timed runs of each workload; the fastest counts")
    add("--timeout", type=positive, default=10.0, metavar="S", help="for one run (default: 10)")
    budget = f"{BUDGET_S}, and {BUDGET_FOR_A_SLICE_LENGTH_S} for each of --slices, times --repeats"
    add("--budget", type=positive, metavar="S", help=f"for everything (default: {budget})")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not args.longhaul and not args.chart:
        parser.error("name the longhaul executable, or use --chart")
    for tool in (args.longhaul, "nvcc") if args.longhaul else ():
        if not shutil.which(tool):
            parser.error(f"cannot find the executable {tool}")
    return args


def prepare(parts: list[Part]) -> None:
    def quietly(job: Callable[[], object]) -> None:
        # The part that needs the result meets the same failure, and reports it.
        with suppress(Failure, OSError):
            job()

    # Half of the work waits for the driver or for another job, not for a core.
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        list(pool.map(quietly, [job for part in parts for job in part.preparations()]))


def measure(args: argparse.Namespace, build_dir: Path, results: Path) -> bool:
    began = time.monotonic()
    budget_s = args.budget or (BUDGET_S + BUDGET_FOR_A_SLICE_LENGTH_S * len(args.slices)) * args.repeats
    bench = Bench(
        longhaul=Path(shutil.which(args.longhaul) or args.longhaul).absolute(),
        build_dir=build_dir,
        arch=args.arch,
        workloads=list(dict.fromkeys(args.profile or args.workloads)),
        extra_slices_ms=args.slices,
        scale=args.scale,
        repeats=args.repeats,
        timeout_s=args.timeout,
        deadline=began + budget_s,
    )
    bench.figures |= {"command": sys.argv, "scale": args.scale}
    with bench.attempt("naming the GPU"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        bench.figures["gpu"] = bench.run(query).stdout.strip()
        print(bench.figures["gpu"])

    chosen = {name: kind for name, kind in PARTS.items() if name in args.only}
    parts = {name: kind(bench) for name, kind in (PROFILE if args.profile else chosen).items()}
    with ExitStack() as stack:
        for part in parts.values():
            stack.callback(part.close)
        prepare(list(parts.values()))
        for name, part in parts.items():
            print(f"\n== {name}, after {time.monotonic() - began:.0f} s")
            with bench.attempt(name):
                part.measure()
            part.close()
            verdicts = {"rows": [asdict(row) for row in bench.rows], "failures": bench.failures}
            results.write_text(json.dumps(verdicts | bench.figures, indent=1) + "\n")

    print(f"\n== Summary, after {time.monotonic() - began:.0f} s", *bench.rows, sep="\n")
    print(f"{len(bench.failures)} runs failed. The figures are in {results}")
    return not bench.failures and all(row.met for row in bench.rows)


def chart_from(results: Path) -> str:
    try:
        return draw(json.loads(results.read_bytes()))
    except (ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise Failure(f"{results} is not as this command writes it: {error!r}") from None


def main() -> int:
    args = parse_arguments()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    results = args.out / "overhead.json"
    passed = True
    try:
        if args.longhaul:
            args.out.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as scratch:
                passed = measure(args, (args.build_dir or Path(scratch)).resolve(), results)
        if args.chart:
            args.chart.write_text(chart_from(results))
    except (Failure, OSError) as error:
        print(f"overhead.py: {error}", file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
