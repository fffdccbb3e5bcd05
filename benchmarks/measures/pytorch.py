"""The step time of training loops, whose kernels have no PTX."""

import sys
from collections.abc import Callable
from functools import partial
from statistics import median

from .bench import PROBES, Bench, Part
from .process import Command, Conversation, Failure

# Each model's description, the steps in a timed window of about 0.05 s, and the slowdown that is its target.
MODELS = {"resnet18": ("ResNet-18, batch 64", 4, 1.03), "mlp": ("a launch-bound MLP", 60, 1.10)}
WINDOWS = 41
START_TIMEOUT_S = 60.0
SIDES = ("native", "sliced")


class PyTorch(Part):
    """Both processes stay alive and take turns, so that a drift in the machine's speed affects both."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.trainers: dict[str, Conversation] = {}

    def trainer(self, side: str) -> Conversation:
        bench = self.bench

        def start() -> Conversation:
            native: Command = [sys.executable, PROBES / "training.py"]
            command = native if side == "native" else bench.sliced(native)
            log = bench.build_dir / f"training-{side}.log"
            trainer = self.trainers[side] = Conversation(command, bench.environment(), log)
            for model, (_, steps, _) in MODELS.items():
                trainer.ask(f"{model} {steps}", bench.time_limit(START_TIMEOUT_S))
            return trainer

        return bench.once(("trainer", side), start)

    def preparations(self) -> list[Callable[[], object]]:
        return [partial(self.trainer, side) for side in SIDES]

    def compare(self, model: str, steps: int, target: float) -> tuple[str, bool]:
        times: dict[str, list[float]] = {side: [] for side in SIDES}
        losses: dict[str, list[str]] = {side: [] for side in SIDES}
        self.bench.figures.setdefault("pytorch", {})[model] = {"step_ms": times, "losses": losses}
        for _ in range(WINDOWS):
            for side in SIDES:
                step_ms, loss = self.trainer(side).ask(f"{model} {steps}", self.bench.time_limit()).split()
                times[side].append(float(step_ms))
                losses[side].append(loss)
        ratio = median(sliced / native for native, sliced in zip(*times.values(), strict=True))
        print(*(f"{model} {side}: {min(ms):.3f} to {max(ms):.3f} ms a step." for side, ms in times.items()))
        if losses["native"] != losses["sliced"]:
            raise Failure(f"the losses differ: {losses['sliced'][-1]}, and natively {losses['native'][-1]}")
        return f"{ratio:.3f}, at {median(times['native']):.3f} ms a step natively", ratio <= target

    def measure(self) -> None:
        for model, (description, steps, target) in MODELS.items():
            compare = partial(self.compare, model, steps, target)
            self.bench.judge(f"PyTorch, {description}", f"at most {target:.2f}", compare)

    def close(self) -> None:
        while self.trainers:
            self.trainers.popitem()[1].close(timeout_s=3)
