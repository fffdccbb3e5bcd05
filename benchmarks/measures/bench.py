"""What the parts share: built programs, caches, the time budget and the results."""

import os
import re
import shlex
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from .process import Command, Failure, Run, run

BENCHMARKS = Path(__file__).resolve().parent.parent
WORKLOADS = BENCHMARKS.parent / "workloads"
PROBES = BENCHMARKS / "probes"
DEFAULT_SLICE_MS = 50.0
SHORT_SLICE_MS = 5.0
# Below 0.001 the workloads shrink their grids, and a small grid gets another companion than a huge one.
WARM_UP_SCALE = 0.01
WARM_UP_TIMEOUT_S = 35.0
BUILD_TIMEOUT_S = 90.0

T = TypeVar("T")


@dataclass
class Row:
    measure: str
    value: str
    target: str
    met: bool

    def __str__(self) -> str:
        return f"{'met' if self.met else 'MISSED':7}{self.measure}: {self.value} (target: {self.target})"


@dataclass
class Bench:
    longhaul: Path
    build_dir: Path
    arch: str
    workloads: list[str]
    extra_slices_ms: list[float]
    scale: float
    repeats: int
    timeout_s: float
    deadline: float  # By time.monotonic().
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    _made: dict[object, Any] = field(default_factory=dict)
    _locks: dict[object, threading.Lock] = field(default_factory=dict)

    def report(self, measure: str, value: str, target: str, met: bool) -> None:
        self.rows.append(Row(measure, value, target, met))
        print(self.rows[-1])

    def judge(self, measure: str, target: str, find: Callable[[], tuple[str, bool]]) -> None:
        """Reports the value that `find` returns, and whether it meets the target."""
        value, met = "no figure", False
        with self.attempt(measure):
            value, met = find()
        self.report(measure, value, target, met)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Records a failure of the block, and carries on after it."""
        try:
            yield
        except Exception as error:
            self.failures.append(f"{what}: {error if isinstance(error, Failure) else repr(error)}")
            print(f"FAILED {self.failures[-1]}")

    def once(self, key: object, make: Callable[[], T]) -> T:
        """Remembers what `make` returns, or how it failed. Safe on any thread."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                try:
                    self._made[key] = make()
                except Failure as failure:
                    self._made[key] = failure
        if isinstance(self._made[key], Failure):
            raise self._made[key]
        made: T = self._made[key]
        return made

    def time_limit(self, wanted_s: float | None = None) -> float:
        left_s = self.deadline - time.monotonic()
        if left_s < 1:
            raise Failure("not run, since --budget is spent")
        return min(wanted_s or self.timeout_s, left_s)

    def environment(self) -> dict[str, str]:
        """Both longhaul's cache and the driver's are the benchmark's own, so that it can see them grow."""
        caches = self.build_dir / "caches"
        (caches / "driver").mkdir(parents=True, exist_ok=True)
        return os.environ | {
            "LONGHAUL_CACHE_DIR": str(caches / "longhaul"),
            "CUDA_CACHE_PATH": str(caches / "driver"),
            "CUDA_CACHE_DISABLE": "0",
        }

    def run(self, command: Command, limit_s: float | None = None, env: Mapping[str, str] = {}) -> Run:
        return run(command, self.time_limit(limit_s), {**self.environment(), **env})

    def run_warm(self, command: Command) -> Run:
        """Runs the command again if it added to a cache."""
        for _ in range(3):
            before = set((self.build_dir / "caches").rglob("*"))
            result = self.run(command)
            if set((self.build_dir / "caches").rglob("*")) <= before:
                return result
            print(f"  (a cache was cold for {' '.join(Path(word).name for word in command)})")
        raise Failure("every run adds to a cache")

    def sliced(
        self, command: Command, slice_ms: float = DEFAULT_SLICE_MS, report: Path | None = None
    ) -> Command:
        length = [] if slice_ms == DEFAULT_SLICE_MS else ["--slice", f"{slice_ms:g}ms"]
        return [self.longhaul, "run", *length, *(["--report", str(report)] if report else []), "--", *command]

    def workload(self, name: str, scale: float | None = None) -> Command:
        return [self.program(WORKLOADS / f"{name}.cu"), f"{scale or self.scale:g}"]

    def warm_up(self, name: str) -> None:
        command = self.sliced(self.workload(name, min(self.scale, WARM_UP_SCALE)))
        self.once(("warm", name), lambda: self.run(command, WARM_UP_TIMEOUT_S))

    def program(self, source: Path, has_ptx: bool = True) -> Path:
        """Builds a workload with the flags of referee/judge and in the same place, so the two share it."""
        own = source.parent != WORKLOADS
        folder = self.build_dir / (self.arch if has_ptx else f"{self.arch}-no-ptx")
        output = folder / (source.parent.name if own else "") / source.stem
        inputs = [source, WORKLOADS / "workload.cuh"]
        inputs += [*source.parent.glob("*.cuh"), *WORKLOADS.glob("*.cu")] if own else []
        extra = re.search(r"^// nvcc-flags:(.*)$", source.read_text(), re.M)
        machine_code = f"-gencode=arch={self.arch.replace('sm', 'compute')},code={self.arch}"
        flags = ["-O3", "-std=c++17", f"-arch={self.arch}" if has_ptx else machine_code, f"-I{WORKLOADS}"]
        return self._build(output, inputs, ["nvcc", *flags, source, *shlex.split(extra[1] if extra else "")])

    def tracer(self) -> Path:
        cuda = Path(shutil.which("nvcc") or "nvcc").resolve().parent.parent
        roots = [cuda, cuda / "extras/CUPTI"]
        paths = [flag for r in roots for flag in (f"-I{r}/include", f"-L{r}/lib64", f"-Wl,-rpath,{r}/lib64")]
        source = PROBES / "launch_trace.cpp"
        command: Command = ["g++", "-O2", "-std=c++17", "-shared", "-fPIC", source, *paths, "-lcupti"]
        return self._build(self.build_dir / "launch_trace.so", [source], command)

    def _build(self, output: Path, inputs: list[Path], command: Command) -> Path:
        def build() -> Path:
            if not output.exists() or output.stat().st_mtime < max(path.stat().st_mtime for path in inputs):
                output.parent.mkdir(parents=True, exist_ok=True)
                partial = output.with_suffix(".partial")
                self.run([*command, "-o", partial], BUILD_TIMEOUT_S)
                partial.replace(output)
            return output

        return self.once(output, build)


class Part:
    """Some rows of the report."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench

    def preparations(self) -> list[Callable[[], object]]:
        """Untimed work, such as compiling. That of all parts runs in parallel, before any measure()."""
        raise NotImplementedError

    def measure(self) -> None:
        """Has the GPU to itself."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends any process that the preparations left running."""
