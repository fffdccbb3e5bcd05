"""What longhaul adds to the life of a tiny program, and whether it works on kernels never launched."""

import tempfile
from collections.abc import Callable
from itertools import pairwise
from math import inf
from pathlib import Path
from statistics import median

from .bench import PROBES, WARM_UP_TIMEOUT_S, Part
from .process import Command, Failure, Run, tail

PAIRS = 7
PHASES = ("before main", "context", "first kernel", "exit")


def phases_ms(run: Run) -> list[float]:
    stamps = [run.began, *map(run.figure, ("main", "context", "kernel")), run.ended]
    return [(later - earlier) * 1e3 for earlier, later in pairwise(stamps)]


class StartUp(Part):
    def command(self) -> Command:
        return [self.bench.program(PROBES / "start_up.cu")]

    def preparations(self) -> list[Callable[[], object]]:
        return [self.cold_run, lambda: self.bench.run(self.bench.sliced(self.command()), WARM_UP_TIMEOUT_S)]

    def cold_run(self) -> tuple[Run, list[bytes]]:
        """A run with the debug log and an empty cache, and the entries that it made."""

        def run() -> tuple[Run, list[bytes]]:
            with tempfile.TemporaryDirectory() as cache:
                env = {"LONGHAUL_CACHE_DIR": cache, "LONGHAUL_LOG": "debug"}
                result = self.bench.run(self.bench.sliced(self.command()), WARM_UP_TIMEOUT_S, env)
                files = (path for path in Path(cache).rglob("*") if path.is_file() and path.name != "usage")
                return result, [path.read_bytes() for path in files]

        return self.bench.once("cold start", run)

    def idle_work(self) -> tuple[str, bool]:
        run, entries = self.cold_run()
        if "launched_once" not in run.stderr or not any(b"launched_once" in entry for entry in entries):
            raise Failure(f"the launched kernel is not in both the log and the cache: {tail(run.stderr)}")
        lines = sum("never_launched" in line for line in run.stderr.splitlines())
        idle_entries = sum(b"never_launched" in entry for entry in entries)
        kernels = int(run.figure("idle_kernels"))
        self.bench.figures["never_launched"] = {
            "kernels": kernels,
            "log_lines": lines,
            "cache_entries": idle_entries,
            "all_cache_entries": len(entries),
        }
        value = f"{lines} log lines and {idle_entries} of {len(entries)} cache entries name any of {kernels}"
        return value, lines == idle_entries == 0

    def added_time(self) -> tuple[str, bool]:
        """Making and destroying a context varies by more than the target. So the sides take turns at going
        first, and each phase has its own median, which keeps one phase's outliers out of the others."""
        commands = {"native": self.command(), "sliced": self.bench.sliced(self.command())}
        times: dict[str, list[list[float]]] = {side: [] for side in commands}
        self.bench.figures["start_up"] = {"phases": PHASES, "ms": times}
        outputs = set()
        for pair in range(PAIRS):
            for side in sorted(commands, reverse=pair % 2 == 1):
                run = self.bench.run_warm(commands[side])
                outputs.add(run.stdout)
                times[side].append(phases_ms(run))
        if len(outputs) > 1:
            raise Failure(f"wrong output: {sorted(outputs)}")

        print(f"{'ms, median (range)':20}{'native':>26}{'sliced':>26}{'added':>8}")
        added = added_to_fastest = 0.0
        for i, phase in enumerate(PHASES):
            native, sliced = ([run_ms[i] for run_ms in times[side]] for side in commands)
            # A slower exit counts, but a quicker one must not make up for a slow start.
            least = 0.0 if phase == "exit" else -inf
            added += max(least, median(sliced) - median(native))
            added_to_fastest += max(least, min(sliced) - min(native))
            cells = (
                f"{median(ms):.1f} ({min(ms):.1f} to {max(ms):.1f})".rjust(26) for ms in (native, sliced)
            )
            print(f"{phase:20}{''.join(cells)}{median(sliced) - median(native):8.1f}")
        return f"{added:.0f} ms by each phase's median, {added_to_fastest:.0f} ms by its fastest", added <= 50

    def measure(self) -> None:
        self.bench.judge("Added start-up", "at most 50 ms", self.added_time)
        self.bench.judge("Work for kernels never launched", "none", self.idle_work)
