"""Checks that the functions through which threads leave a slice cost the program's own code nothing."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from test_machine_code import output

WORKLOADS = Path(__file__).resolve().parents[2] / "workloads"
# These hold the slice's start, the resume word and a strip's bound, with some room for ptxas.
MOST_ADDED_REGISTERS = 8


def registers(ptx):
    command = [os.environ["PTXAS"], "-v", "-arch=sm_90", ptx, "-o", ptx.with_suffix(".cubin")]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return int(re.search(r"Used (\d+) registers", report)[1])


class ExitFunctions(unittest.TestCase):
    def test_their_arguments_take_no_registers_from_loops(self):
        for name in ("stream_triad", "grid_sync", "mandelbrot"):
            with self.subTest(name), tempfile.TemporaryDirectory() as folder:
                original, rewritten = Path(folder) / "in.ptx", Path(folder) / "out.ptx"
                source = WORKLOADS / f"{name}.cu"
                output(os.environ["NVCC"], "-ptx", "-O3", "-std=c++17", "-arch=sm_90", source, "-o", original)
                output(os.environ["LONGHAUL"], "rewrite", original, "-o", rewritten)
                self.assertIn("call __longhaul_suspend", rewritten.read_text())
                self.assertLessEqual(registers(rewritten), registers(original) + MOST_ADDED_REGISTERS)
