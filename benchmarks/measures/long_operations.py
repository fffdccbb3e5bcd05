"""Two operations of PyTorch that are each one long kernel with no PTX."""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .bench import PROBES, Bench, Part
from .process import Command, Conversation, Failure
from .pytorch import START_TIMEOUT_S

TARGETS = {"distances": 1.15, "attention": 1.05}
LONGEST_MS = 100
RUNS = 3
# A report makes launches dearer, so the process that writes one is not timed. Its cache starts empty.
SIDES = ("native", "sliced", "reported")


class LongOperations(Part):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.processes: dict[str, Conversation] = {}
        self.folder = tempfile.TemporaryDirectory()
        self.report = Path(self.folder.name, "report.json")
        self.digests: dict[str, str] = {}

    def process(self, side: str) -> Conversation:
        bench = self.bench

        def start() -> Conversation:
            command: Command = [sys.executable, PROBES / "long_operations.py"]
            environment = bench.environment()
            if side == "sliced":
                command = bench.sliced(command)
            elif side == "reported":
                command = bench.sliced(command, report=self.report)
                environment["LONGHAUL_CACHE_DIR"] = f"{self.folder.name}/cache"
            log = bench.build_dir / f"long-operations-{side}.log"
            process = self.processes[side] = Conversation(command, environment, log)
            process.ask("nothing", bench.time_limit(START_TIMEOUT_S))
            return process

        return bench.once(("long operations", side), start)

    def preparations(self) -> list[Callable[[], object]]:
        return [partial(self.process, side) for side in SIDES]

    def time_ms(self, side: str, name: str) -> float:
        ms, digest = self.process(side).ask(name, self.bench.time_limit()).split()
        if digest != self.digests.setdefault(name, digest):
            raise Failure(f"the {side} process got other bytes for the {name} than the first run did")
        return float(ms)

    def slowdown(self, name: str) -> tuple[str, bool]:
        times: dict[str, list[float]] = {"native": [], "sliced": []}
        self.bench.figures.setdefault("long_operations", {})[name] = times
        for _ in range(RUNS):
            for side, all_ms in times.items():
                all_ms.append(self.time_ms(side, name))
        native, sliced = times.values()
        ratio = min(sliced) / min(native)
        value = f"{ratio:.3f}, at {min(native):.0f} ms natively; {sliced[0] / native[0]:.3f} the first time"
        return value, ratio <= TARGETS[name]

    def longest_launch(self) -> tuple[str, bool]:
        for name in TARGETS:
            self.time_ms("reported", name)
        self.processes.pop("reported").close(timeout_s=10)
        kernels = json.loads(self.report.read_text())["kernels"]
        long = sorted(kernels, key=lambda kernel: kernel["total_ms"])[-len(TARGETS) :]
        for k in long:
            print(
                f"{k['name'][:70]}: {k.get('method')}, {k['slices']} slices, {k['longest_slice_ms']:.1f} ms"
            )
        longest = max(kernel["longest_slice_ms"] for kernel in kernels)
        is_cut = all(k.get("method") == "blocks" and k["slices"] > k["launches"] for k in long)
        return f"{longest:.1f} ms", is_cut and longest <= LONGEST_MS

    def measure(self) -> None:
        for name, target in TARGETS.items():
            self.bench.judge(f"PyTorch's {name}", f"at most {target}", partial(self.slowdown, name))
        self.bench.judge("Their longest launch", f"cut, and at most {LONGEST_MS} ms", self.longest_launch)

    def close(self) -> None:
        while self.processes:
            self.processes.popitem()[1].close(timeout_s=3)
        self.folder.cleanup()
