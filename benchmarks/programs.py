#!/usr/bin/env python3
"""Measures programs that are already built with `longhaul check`, and prints a Markdown table.

    benchmarks/programs.py build/bin/longhaul programs.txt

Each line of the list is a command, as a shell would split it. It runs in the list's folder. Blank lines and
those that start with # are skipped. The GPU must be otherwise idle. Exits with 1 unless every verdict is
`same`.
"""

import argparse
import json
import os
import shlex
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from measures.process import Failure, run


@dataclass
class Row:
    command: str
    verdict: str
    slowdown: float | None = None
    native_ms: float | None = None
    cold_s: float | None = None
    methods: str = ""


def read_commands(path: Path) -> list[list[str]]:
    commands = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        try:
            words = [] if line.lstrip().startswith("#") else shlex.split(line)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        if words:
            commands.append(words)
    if not commands:
        raise ValueError("it lists no command")
    return commands


def measure(args: argparse.Namespace, command: list[str]) -> Row:
    """The cold start is what a first run with empty caches takes beyond a second run."""
    with tempfile.TemporaryDirectory() as caches:
        environment = os.environ | {"LONGHAUL_CACHE_DIR": caches, "CUDA_CACHE_PATH": f"{caches}/driver"}
        rest = [*(["--device", args.device] if args.device else []), "--", *command]
        try:
            cold, warm = (run([args.longhaul, "run", *rest], args.timeout, environment) for _ in range(2))
            checked = run(
                [args.longhaul, "check", "--json", *rest], 6 * args.timeout, environment, codes=(0, 1)
            )
            if not checked.stdout:
                raise Failure(checked.stderr)
        except Failure as failure:
            return Row(shlex.join(command), f"failed: {failure}")
    report = json.loads(checked.stdout)
    methods = Counter(kernel["method"] or "unsliced" for kernel in report["kernels"])
    return Row(
        shlex.join(command),
        report["verdict"] or report["summary"],
        report["slowdown"],
        report["unsliced_ms"],
        max((cold.ended - cold.began) - (warm.ended - warm.began), 0),
        ", ".join(f"{count} {method}" for method, count in sorted(methods.items())),
    )


def format_row(row: Row) -> str:
    def text(words: str) -> str:
        return "".join(letter if letter.isprintable() else " " for letter in words).replace("|", r"\|")

    figures = ("" if each is None else f"{each:.2f}" for each in (row.slowdown, row.native_ms, row.cold_s))
    return "| " + " | ".join([text(row.command), text(row.verdict), *figures, row.methods]) + " |"


def sum_up(rows: list[Row]) -> str:
    slowdowns = [row.slowdown for row in rows if row.slowdown]
    colds = [row.cold_s for row in rows if row.cold_s is not None]
    if not slowdowns:
        return "No slowdown was measured."
    return (
        f"Slowdown of {len(slowdowns)} of {len(rows)} programs: geometric mean "
        f"{statistics.geometric_mean(slowdowns):.3f}, worst {max(slowdowns):.2f}. "
        f"Cold start: median {statistics.median(colds):.2f} s, worst {max(colds):.2f} s."
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("longhaul", type=lambda text: Path(text).absolute(), help="the executable")
    parser.add_argument("list", type=Path, help="the file of commands")
    parser.add_argument("--device", help="as for longhaul run")
    parser.add_argument("--timeout", type=float, default=60, metavar="S", help="for one run (default: 60)")
    args = parser.parse_args()
    if not os.access(args.longhaul, os.X_OK):
        parser.error(f"cannot find the executable {args.longhaul}")
    try:
        commands = read_commands(args.list)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.list}: {error}")
    os.chdir(args.list.absolute().parent)

    print("| Program | Verdict | Slowdown | Native GPU time, ms | Cold start, s | Kernels by method |")
    print("|---|---|--:|--:|--:|---|")
    rows = []
    for command in commands:
        rows.append(measure(args, command))
        print(format_row(rows[-1]), flush=True)
    print(f"\n{sum_up(rows)}")
    return 0 if all(row.verdict == "same" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
