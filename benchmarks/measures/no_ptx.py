"""The workloads built with no PTX, so that only the `blocks` method can slice them."""

import ctypes
import json
from collections.abc import Callable
from functools import cache, partial
from math import ceil

from .bench import DEFAULT_SLICE_MS, WORKLOADS, Part
from .launches import Launch, trace
from .process import Command, Failure, tail
from .slowdown import Summary

LENGTHS_MS = (DEFAULT_SLICE_MS, 1.0)
SHARED_GPU_TIMEOUT_S = 60.0
TIMED_PAIRS = 2


@cache
def device_limits() -> list[int]:
    """Returns the number of multiprocessors, and the blocks, threads, registers and shared bytes of each."""
    cuda = ctypes.CDLL("libcuda.so.1")
    limits = {attribute: ctypes.c_int() for attribute in (16, 106, 39, 82, 81)}
    if cuda.cuInit(0) or any(cuda.cuDeviceGetAttribute(ctypes.byref(v), a, 0) for a, v in limits.items()):
        raise Failure("the driver does not describe the GPU")
    return [value.value for value in limits.values()]


def waves(launch: Launch) -> int:
    """A warp gets registers in units of 256, and a block has 1 KiB of shared memory besides its own."""
    multiprocessors, blocks, threads, registers, shared_bytes = device_limits()
    warps = min(threads // 32, registers // (256 * ceil(launch.registers / 8)) // 4 * 4)
    resident = min(blocks, warps // ceil(launch.threads / 32), shared_bytes // (launch.shared_bytes + 1024))
    return ceil(launch.blocks / (multiprocessors * resident))


def bound_ms(slice_ms: float) -> float:
    return 1.25 * slice_ms + 1


def has_short_blocks(native: list[Launch], slice_ms: float) -> bool:
    """Each launch that needs a cut must have blocks that last, on average, at most a quarter of the slice."""
    return all(each.ms <= bound_ms(slice_ms) or each.ms / waves(each) <= slice_ms / 4 for each in native)


class NoPtx(Part):
    def command(self, name: str) -> Command:
        return [self.bench.program(WORKLOADS / f"{name}.cu", has_ptx=False), f"{self.bench.scale:g}"]

    def untimed_run(self, name: str, slice_ms: float) -> tuple[str, bool]:
        """Returns the output, and whether a kernel was cut."""
        bench, report = self.bench, self.bench.build_dir / f"{name}-{slice_ms:g}ms.json"

        def run() -> tuple[str, bool]:
            stdout = bench.run(
                bench.sliced(self.command(name), slice_ms, report), SHARED_GPU_TIMEOUT_S
            ).stdout
            kernels = json.loads(report.read_text())["kernels"]
            return stdout, any(k.get("method") == "blocks" and k["slices"] > k["launches"] for k in kernels)

        return bench.once(("no PTX", name, slice_ms), run)

    def preparations(self) -> list[Callable[[], object]]:
        runs = [partial(self.untimed_run, name, ms) for ms in LENGTHS_MS for name in self.bench.workloads]
        return [self.bench.tracer, *runs]

    def check(self, name: str, slice_ms: float, expected: str, native: list[Launch]) -> str:
        stdout, is_cut = self.untimed_run(name, slice_ms)
        if stdout != expected:
            raise Failure(f"wrong output: '{tail(stdout)}', and natively '{tail(expected)}'")
        if not is_cut and any(waves(each) > 3 and each.ms > 2 * bound_ms(slice_ms) for each in native):
            raise Failure("a long launch of several waves was not cut")
        if not has_short_blocks(native, slice_ms):
            return "cut, long blocks" if is_cut else "whole, long blocks"
        run, launches = trace(self.bench, self.bench.sliced(self.command(name), slice_ms))
        longest = max(launch.ms for launch in launches)
        if run.stdout != expected or longest > bound_ms(slice_ms):
            raise Failure(f"a launch took {longest:.2f} ms; the same output: {run.stdout == expected}")
        return f"{'cut' if is_cut else 'whole'}, holds {longest:.2f}"

    def slowdown(self, name: str) -> float:
        commands = (self.command(name), self.bench.sliced(self.command(name)))
        pairs = [
            [self.bench.run_warm(command).figure("elapsed_ms") for command in commands]
            for _ in range(TIMED_PAIRS)
        ]
        return min(sliced for _, sliced in pairs) / min(native for native, _ in pairs)

    def measure_one(self, name: str, summary: Summary) -> None:
        run, native = trace(self.bench, self.command(name))
        block_ms = max(launch.ms / waves(launch) for launch in native)
        cells = dict.fromkeys(LENGTHS_MS, "FAILED")
        for length in LENGTHS_MS:
            with self.bench.attempt(f"{name} with no PTX at {length:g} ms"):
                cells[length] = self.check(name, length, run.stdout, native)
        if has_short_blocks(native, DEFAULT_SLICE_MS):
            summary.expected += 1
            with self.bench.attempt(f"slowdown of {name} with no PTX"):
                summary.ratios[name] = self.slowdown(name)
        ratio = f"{summary.ratios[name]:.3f}" if name in summary.ratios else "-"
        longest = max(launch.ms for launch in native)
        print(
            f"{name:20}{longest:10.2f}{block_ms:10.3f}", *(f"{c:>20}" for c in cells.values()), f"{ratio:>9}"
        )

    def measure(self) -> None:
        bench, summary, earlier_failures = self.bench, Summary({}, 0), len(self.bench.failures)
        lengths = (f"{f'at {length:g} ms':>20}" for length in LENGTHS_MS)
        print(f"{'':20}{'launch ms':>10}{'block ms':>10}", *lengths, f"{'slowdown':>9}")
        for name in bench.workloads:
            with bench.attempt(f"{name} with no PTX"):
                self.measure_one(name, summary)
        bench.figures["no_ptx"] = summary.ratios
        failures = len(bench.failures) - earlier_failures
        bench.report("Wrong bytes or broken bounds with no PTX", str(failures), "none", failures == 0)
        is_met = not summary.expected or summary.within(1.03)
        bench.report("Slowdown with no PTX and short blocks", str(summary), "at most 1.03", is_met)
