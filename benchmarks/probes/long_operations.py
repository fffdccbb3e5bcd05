"""Runs a long operation of PyTorch for each line `NAME` of stdin, and answers with `MS DIGEST`."""

import hashlib
import sys
import time
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found]


def main() -> None:
    torch.manual_seed(0)
    points = torch.rand(8000, 4000, device="cuda")
    tokens = torch.rand(1, 4, 60000, 64, device="cuda")
    operations: dict[str, Callable[[], Any]] = {
        "nothing": lambda: torch.ones(1024, device="cuda"),
        "distances": lambda: torch.cdist(points, points, p=3),
        "attention": lambda: torch.nn.functional.scaled_dot_product_attention(tokens, tokens, tokens),
    }
    for line in sys.stdin:
        torch.cuda.synchronize()
        began = time.perf_counter()
        result = operations[line.strip()]()
        torch.cuda.synchronize()
        ms = (time.perf_counter() - began) * 1e3
        sums = result.reshape(-1, 1024).view(torch.int64).sum(1)
        # A block that a later run leaves out must not find its result already there.
        result.zero_()
        print(ms, hashlib.sha256(sums.cpu().numpy().tobytes()).hexdigest()[:16], flush=True)


if __name__ == "__main__":
    main()
