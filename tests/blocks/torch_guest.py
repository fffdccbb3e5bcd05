"""Runs operations for pytorch.py, and prints a line of JSON before and after each.

    torch_guest.py REPEATS REGEX SHARD SHARDS FIRST

The operations that match REGEX are dealt out to SHARDS processes. This one starts at its operation FIRST.
"""

import ctypes
import hashlib
import json
import re
import sys

import torch
import torch_operations as operations

# The loop makes longhaul run the kernel as a job, so that each launch shows in the trace.
MARK_PTX = b"""
.version 7.4
.target sm_70
.address_size 64
.visible .entry mark() {
  .reg .b64 %end, %now;
  .reg .pred %more;
  mov.u64 %end, %globaltimer;
  add.u64 %end, %end, 2000;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %more, %now, %end;
  @%more bra again;
  ret;
}
"""
WORDS = 2048


class Marker:
    """Divides the trace into numbered stretches."""

    def __init__(self):
        self.cuda, self.kernel, self.count = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), 0
        module = ctypes.c_void_p()
        assert self.cuda.cuModuleLoadData(ctypes.byref(module), MARK_PTX) == 0
        assert self.cuda.cuModuleGetFunction(ctypes.byref(self.kernel), module, b"mark") == 0

    def mark(self):
        """Returns the number of the stretch that begins."""
        torch.cuda.synchronize()
        assert self.cuda.cuLaunchKernel(self.kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
        torch.cuda.synchronize()
        self.count += 1
        return self.count


def digest(tensors):
    """The GPU sums the rows and columns of each tensor's words, so that little is copied to the host."""
    result = hashlib.sha256()
    for tensor in tensors:
        data = tensor.detach().clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
        whole = data.numel() - data.numel() % (8 * WORDS)
        words = data[:whole].view(torch.int64).view(-1, WORDS)
        for part in (words.sum(0), words.sum(1), data[whole:]):
            result.update(part.cpu().numpy().tobytes())
    return result.hexdigest()[:16]


def run(operation, marker):
    """Returns the stretch and the digest of each pass."""
    torch.manual_seed(1)
    operations.leaves.clear()
    stretch = marker.mark()
    outputs = operation()
    marker.mark()
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    passes = {"forward": (stretch, digest(outputs))}
    first = outputs[0]
    if first.requires_grad:
        gradient = operations.pools()["signed"][: first.numel()].view(first.shape).to(first.dtype)
        stretch = marker.mark()
        gradients = torch.autograd.grad(first, operations.leaves, gradient)
        marker.mark()
        passes["backward"] = (stretch, digest(gradients))
    return passes


def main():
    repeats, shard, shards, first = map(int, [sys.argv[1], *sys.argv[3:]])
    names = [name for name in operations.OPERATIONS if re.search(sys.argv[2], name)]
    torch.backends.cudnn.enabled = False
    torch.cuda.set_per_process_memory_fraction(0.31)
    operations.pools()
    marker = Marker()
    for name in names[shard::shards][first:]:
        print(json.dumps({"name": name}), flush=True)
        try:
            result = {"runs": [run(operations.OPERATIONS[name], marker) for _ in range(repeats)]}
        except Exception as error:
            torch.cuda.synchronize()  # This ends the process if the error is a lasting one.
            result = {"error": repr(error)[:200]}
        print(json.dumps({"name": name} | result), flush=True)


if __name__ == "__main__":
    main()
