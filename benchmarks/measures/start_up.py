"""What longhaul adds to the life of a tiny program, and whether it works on kernels never launched."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import inf
from pathlib import Path
from statistics import median

from .bench import PROBES, WARM_UP_TIMEOUT_S, Part
from .process import Command, Failure, Run, tail
from .pytorch import START_TIMEOUT_S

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

    def added_time(self, name: str, pairs: int, target_ms: float) -> tuple[str, bool]:
        """Making and destroying a context varies by more than the target. So the sides take turns at going
        first, and each phase has its own median, which keeps one phase's outliers out of the others."""
        commands = {"native": self.command(), "sliced": self.bench.sliced(self.command())}
        times: dict[str, list[list[float]]] = {side: [] for side in commands}
        self.bench.figures[name] = {"phases": PHASES, "ms": times}
        outputs = set()
        for pair in range(pairs):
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
        return (
            f"{added:.0f} ms by each phase's median, {added_to_fastest:.0f} ms by its fastest",
            added <= target_ms,
        )

    def measure(self) -> None:
        self.bench.judge("Added start-up", "at most 50 ms", partial(self.added_time, "start_up", 7, 50))
        self.bench.judge("Work for kernels never launched", "none", self.idle_work)


class PyTorchStartUp(StartUp):
    """The import counts as "before main", and one training step as the first kernel."""

    def command(self) -> Command:
        return [sys.executable, PROBES / "first_step.py"]

    def preparations(self) -> list[Callable[[], object]]:
        return [lambda: self.bench.run(self.bench.sliced(self.command()), START_TIMEOUT_S)]

    def measure(self) -> None:
        added_time = partial(self.added_time, "pytorch_start_up", 5, 300)
        self.bench.judge("Added start-up of PyTorch, with a warm cache", "at most 300 ms", added_time)
        with tempfile.TemporaryDirectory() as cache:
            command = self.bench.sliced(self.command())
            cold = phases_ms(self.bench.run(command, WARM_UP_TIMEOUT_S, {"LONGHAUL_CACHE_DIR": cache}))
        figures = self.bench.figures["pytorch_start_up"]
        figures["cold_ms"] = cold
        added = [ms - median(run[i] for run in figures["ms"]["native"]) for i, ms in enumerate(cold)]
        by_phase = ", ".join(f"{phase} {ms:.0f}" for phase, ms in zip(PHASES, added, strict=True))
        print(f"Added with a cold cache, in one run: {sum(added):.0f} ms ({by_phase})")
