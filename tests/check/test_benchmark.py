"""benchmarks/programs.py, which prints the verdicts and slowdowns of `longhaul check` for a list."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["LONGHAUL_BUILD"])
SCRIPT = Path(__file__).parents[2] / "benchmarks/programs.py"


class Programs(unittest.TestCase):
    def table(self, text):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "my app").symlink_to(BUILD / "workloads/sqrt_sum")
            listed = Path(folder) / "list.txt"
            listed.write_bytes(text.encode())
            command = [sys.executable, "-B", SCRIPT, BUILD / "bin/longhaul", listed, "--device", "cpu"]
            return subprocess.run(command, capture_output=True, text=True, check=False)

    def test_each_program_gets_a_row_and_a_failure_costs_only_its_own(self):
        result = self.table("\ufeff# Two programs\r\n./missing a|b\r\n\r\n'./my app' 0.000002\r\n")
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn("| ./missing 'a\\|b' | failed: ", result.stdout)
        self.assertRegex(result.stdout, r"\| './my app' 0.000002 \| same \| \d+\.\d\d \|.* \| 1 threads \|")
        self.assertIn("Slowdown of 1 of 2 programs", result.stdout)

    def test_a_bad_list_runs_nothing(self):
        for text, cause in (("./a\n'./b\n", "line 2: No closing quotation"), ("\n", "lists no command")):
            result = self.table(text)
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(cause, result.stderr)
