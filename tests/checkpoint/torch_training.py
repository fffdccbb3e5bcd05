"""Trains a small network with PyTorch's deterministic algorithms. Usage: torch_training.py SCALE"""

import os
import sys
import time

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch

torch.use_deterministic_algorithms(True)
torch.manual_seed(1)
width = 2048
layers = [torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Dropout(0.1), torch.nn.Linear(width, 1)]
network = torch.nn.Sequential(*layers).cuda()
optimiser = torch.optim.Adam(network.parameters(), lr=1e-4)
for step in range(2 + int(1000 * float(sys.argv[1]))):
    if step == 1:
        began = time.perf_counter()
    inputs = torch.randn(8192, width, device="cuda")
    loss = torch.nn.functional.mse_loss(network(inputs), inputs.sin().mean(1, keepdim=True))
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 50 == 0:
        print(step, loss.item().hex())
print([parameter.sum().item().hex() for parameter in network.parameters()])
print("elapsed_ms", 1000 * (time.perf_counter() - began), file=sys.stderr)
