#!/usr/bin/env python3
"""On a GPU: holds the verdicts of `longhaul inspect` against the report of `longhaul run`.

The suites do that on the CPU device, which runs only PTX. This also covers builds that run machine code.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parents[2] / "workloads"
MACHINE_CODE = "-gencode=arch=compute_{0},code=sm_{0}"
LATER_PTX = MACHINE_CODE + " -gencode=arch=compute_121,code=compute_121"
# Each way has the flags of nvcc, and the options that both commands get.
WAYS = {
    "both": ("-arch=sm_{0}", ""),
    "older-ptx": ("-gencode=arch=compute_75,code=compute_75", ""),
    "machine-code": (MACHINE_CODE, ""),
    "later-ptx": (LATER_PTX, ""),
    "later-ptx-allowed": (LATER_PTX, "--allow other-ptx"),
}


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stdout


def disagreements(options, folder, source, way):
    flags, allowed = WAYS[way]
    program, report = folder / f"{source.stem}-{way}", folder / f"{source.stem}-{way}.json"
    run = [options.longhaul, "run", "--device", options.device]
    try:
        output(
            "nvcc", "-std=c++17", "-cudart=shared", *flags.format(options.sm).split(), source, "-o", program
        )
        output(*run, *allowed.split(), "--slice", "stress", "--report", report, "--", program, "0.00001")
        inspected = output(*run, "--", options.longhaul, "inspect", "--json", *allowed.split(), program)
    except subprocess.SubprocessError as error:
        return [f"{program.name}: {error}\n{error.stderr}"]
    verdicts = {kernel["symbol"]: kernel for kernel in json.loads(inspected)["kernels"]}
    reported = json.loads(report.read_text())["kernels"]
    problems = [] if reported else [f"{program.name}: no kernel ran"]
    for kernel in reported:
        # Only `inspect` gives the reason why a kernel that is cut by blocks cannot suspend.
        keys = ["method"] if kernel["method"] else ["method", "reason_code"]
        ran, said = ([each.get(key) for key in keys] for each in (kernel, verdicts.get(kernel["symbol"], {})))
        if ran != said:
            problems.append(f"{program.name}: {kernel['name'][:80]}: run says {ran}, and inspect {said}")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("longhaul", type=os.path.abspath)
    parser.add_argument("workload", nargs="*", type=Path, help="default: all")
    parser.add_argument("--sm", default="90", help="the GPU's architecture")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--way", action="append", choices=WAYS, help="default: all")
    options = parser.parse_intermixed_args()
    sources = options.workload or sorted(WORKLOADS.glob("*.cu"))
    builds = [(source, way) for source in sources for way in options.way or WAYS]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda build: disagreements(options, Path(folder), *build), builds))
    for problems in results:
        sys.stdout.writelines(f"{problem}\n" for problem in problems)
    print(f"inspect agrees with run for {results.count([])} of {len(builds)} builds")
    return 1 if any(results) else 0


if __name__ == "__main__":
    sys.exit(main())
