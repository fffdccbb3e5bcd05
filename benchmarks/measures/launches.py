"""Launches as CUPTI sees them: how far slices overrun, and a profile of each kernel."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from statistics import fmean

from .bench import DEFAULT_SLICE_MS, SHORT_SLICE_MS, Bench, Part
from .process import Command, Failure, Run, tail


@dataclass(order=True)
class Launch:
    start_ns: int
    end_ns: int
    registers: int
    local_bytes: int
    blocks: int
    threads: int
    shared_bytes: int
    name: str

    @property
    def ms(self) -> float:
        return (self.end_ns - self.start_ns) / 1e6


def trace(bench: Bench, command: Command) -> tuple[Run, list[Launch]]:
    """The launches are in the order of their starts."""
    with tempfile.NamedTemporaryFile("r") as file:
        run = bench.run(
            command, env={"CUDA_INJECTION64_PATH": str(bench.tracer()), "LAUNCH_TRACE": file.name}
        )
        launches = []
        for line in file:
            *numbers, name = line.rstrip("\n").split(" ", 7)
            start, end, registers, local_bytes, blocks, threads, shared_bytes = map(int, numbers)
            launches.append(Launch(start, end, registers, local_bytes, blocks, threads, shared_bytes, name))
    if not launches:
        raise Failure(f"CUPTI saw no launch: {tail(run.stderr)}")
    if untimed := sum(launch.start_ns == 0 or launch.end_ns == 0 for launch in launches):
        raise Failure(f"CUPTI could not time {untimed} of {len(launches)} launches")
    return run, sorted(launches)


def percentile(values: list[float], percent: int) -> float:
    """By nearest rank, so the 99th of fewer than 100 values is the largest."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


class Overrun(Part):
    def preparations(self) -> list[Callable[[], object]]:
        return [self.bench.tracer, *(partial(self.bench.warm_up, name) for name in self.bench.workloads)]

    def measure(self) -> None:
        bench = self.bench
        figures = bench.figures["overrun"] = {}
        overruns: dict[str, float] = {}
        print(f"{'At 5 ms':20}  launches  over 2.5 ms  overrun of those: p99 ms  worst ms")
        for name in bench.workloads:
            with bench.attempt(f"overrun of {name}"):
                _, launches = trace(bench, bench.sliced(bench.workload(name), SHORT_SLICE_MS))
                # Thousands of short launches would hide the overruns of a few long ones.
                long_ms = [launch.ms for launch in launches if launch.ms > SHORT_SLICE_MS / 2]
                excess = [max(0.0, ms - SHORT_SLICE_MS) for ms in long_ms] or [0.0]
                p99 = overruns[name] = percentile(excess, 99)
                figures[name] = {"launches": len(launches), "long_launches_ms": long_ms, "p99_ms": p99}
                print(f"{name:20}{len(launches):10}{len(long_ms):13}{p99:26.3f}{max(excess):10.3f}")
        worst = max(overruns, key=overruns.__getitem__, default=None)
        value = f"worst {overruns[worst]:.3f} ms ({worst})" if worst else "no figure"
        bench.report(
            "Overrun at the 99th percentile",
            f"{value}, from {len(overruns)} of {len(bench.workloads)}",
            "at most 1 ms for each",
            len(overruns) == len(bench.workloads) and max(overruns.values()) <= 1,
        )


@dataclass
class KernelProfile:
    launches: int
    total_ms: float
    mean_us: float
    mean_gap_us: float
    median_gap_us: float
    registers: int
    local_bytes: int
    mean_blocks: float


def profile(launches: list[Launch]) -> dict[str, KernelProfile]:
    """A gap is the time before a launch in which no kernel ran. It includes copies and fills."""
    groups: dict[str, list[Launch]] = {}
    gaps_us: dict[str, list[float]] = {}
    busy_until = 0
    for launch in launches:
        groups.setdefault(launch.name, []).append(launch)
        if busy_until:
            gaps_us.setdefault(launch.name, []).append(max(0, launch.start_ns - busy_until) / 1e3)
        busy_until = max(busy_until, launch.end_ns)
    return {
        name: KernelProfile(
            launches=len(group),
            total_ms=sum(launch.ms for launch in group),
            mean_us=fmean(launch.ms for launch in group) * 1e3,
            mean_gap_us=fmean(gaps_us.get(name, [0.0])),
            median_gap_us=percentile(gaps_us.get(name, [0.0]), 50),
            registers=max(launch.registers for launch in group),
            local_bytes=max(launch.local_bytes for launch in group),
            mean_blocks=fmean(launch.blocks for launch in group),
        )
        for name, group in groups.items()
    }


class Profile(Overrun):
    def measure(self) -> None:
        for name in self.bench.workloads:
            with self.bench.attempt(f"profile of {name}"):
                self.compare(name)

    def compare(self, name: str) -> None:
        bench = self.bench
        native = bench.workload(name)
        sides = {"native": native}
        sides |= {
            f"{ms:g} ms": bench.sliced(native, ms) for ms in bench.extra_slices_ms or [DEFAULT_SLICE_MS]
        }
        figures = bench.figures.setdefault("profile", {})[name] = {}
        lines: dict[str, list[str]] = {}
        outputs = set()
        print(f"\n{name}")
        for side, command in sides.items():
            run, launches = trace(bench, command)
            outputs.add(run.stdout)
            kernels = profile(launches)
            elapsed_ms = run.figure("elapsed_ms")
            span_ms = (max(launch.end_ns for launch in launches) - launches[0].start_ns) / 1e6
            figures[side] = {"elapsed_ms": elapsed_ms, "kernels": {n: asdict(k) for n, k in kernels.items()}}
            print(
                f"  {side:8}{elapsed_ms:.1f} ms elapsed, {span_ms:.1f} from first to last launch,"
                f" {sum(k.total_ms for k in kernels.values()):.1f} in kernels",
                *run.warnings(),
            )
            for kernel, k in kernels.items():
                lines.setdefault(kernel, []).append(
                    f"    {side:8}{k.launches:8}{k.total_ms:10.2f}{k.mean_us:11.2f}{k.mean_gap_us:13.2f}"
                    f"{k.median_gap_us:8.2f}{k.registers:11}{k.local_bytes:7}{k.mean_blocks:13.0f}"
                )
        print(f"{'':12}launches  total ms    mean us  mean gap us  median  registers  local  mean blocks")
        for kernel, kernel_lines in lines.items():
            print(f"  {kernel[:100]}", *kernel_lines, sep="\n")
        if len(outputs) > 1:
            raise Failure(f"wrong output: {sorted(outputs)}")
