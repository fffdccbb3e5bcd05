"""Imports PyTorch and trains a small network for one step. Stamps the end of each phase on stderr."""

import sys
import time

import torch  # type: ignore[import-not-found]


def stamp(label: str) -> None:
    print(label, time.monotonic(), file=sys.stderr)


def main() -> None:
    stamp("main")
    torch.cuda.synchronize()
    stamp("context")
    torch.manual_seed(1)
    torch.backends.cudnn.deterministic = True
    nn = torch.nn
    layers = [nn.Conv2d(3, 64, 7, 2), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)).cuda()
    inputs, labels = torch.randn(64, 3, 224, 224, device="cuda"), torch.randint(10, (64,), device="cuda")
    loss = nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    for parameter in model.parameters():
        parameter.data -= 0.01 * parameter.grad
    print(loss.item())
    stamp("kernel")


if __name__ == "__main__":
    main()
