"""Ranges under a real MPI, whose ranks all run on this machine and talk through shared memory."""

import os
import random
import re
import signal
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

VICTIM, DIGIT_SUM = os.environ["VICTIM"], os.environ["DIGIT_SUM"]
MPIRUN = os.environ["MPIRUN"]
SLURM_SCRIPT = Path(__file__).resolve().parents[2] / "examples/digit_sum.slurm"
BEGIN, COUNT = 2**64 - 70001, 200000
PATIENCE_S = 120  # Only a failing test waits this long.

os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    OMPI_MCA_hwloc_base_binding_policy="none",
    OMPI_MCA_plm="isolated",
    OMPI_MCA_pml="ob1",
    OMPI_MCA_btl="self,vader",
    OMPI_MCA_btl_vader_single_copy_mechanism="none",
    OMPI_MCA_oob_tcp_if_include="lo",
    OMPI_MCA_odls_base_sigkill_timeout="0",
    ASAN_OPTIONS="detect_leaks=0",  # Open MPI has its own.
)


def mpirun(ranks, *command):
    arguments = [MPIRUN, "-n", str(ranks), *map(str, command)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=PATIENCE_S)


def saved_mask(folder):
    """A byte for each index, which is 1 if the checkpoint has it. Reads the documented format by itself."""
    mask = bytearray(COUNT)
    folder = next(folder.glob("range-*"), folder)
    for name in ("longhaul.checkpoint", "longhaul.checkpoint.previous"):
        if (folder / name).exists():
            rest = (folder / name).read_bytes().removeprefix(b"longhaul checkpoint\n")
            for _ in range(4):
                (size,) = struct.unpack_from("<Q", rest)
                record, rest = rest[8 : 8 + size], rest[8 + size + 16 :]
            for first, end in struct.iter_unpack("16s16s12x", record[8:]):
                first, end = (int.from_bytes(each, "little") - BEGIN for each in (first, end))
                mask[first:end] = b"\1" * (end - first)
            break
    return mask


def number(mask):
    return int.from_bytes(mask, "little")


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        # What a killed run leaves behind goes with it.
        os.environ.update(
            OMPI_MCA_orte_tmpdir_base=folder.name, OMPI_MCA_btl_vader_backing_directory=folder.name
        )


class Victim(Case):
    def run_victim(self, ranks, *harm):
        """Checks that no saved index is visited, and that none is lost or saved without a visit."""
        before = saved_mask(self.folder / "checkpoint")
        (self.folder / "visits").write_bytes(bytes(COUNT + 24))
        result = mpirun(ranks, VICTIM, self.folder, *harm)
        visits = (self.folder / "visits").read_bytes()[:COUNT]
        after = saved_mask(self.folder / "checkpoint")
        self.assertLessEqual(max(visits), 1)
        self.assertFalse(number(before) & number(visits), "saved work was redone")
        self.assertFalse(number(after) & ~number(before) & ~number(visits), "work was saved but not done")
        if harm[0] in ("call", "write"):
            self.assertEqual(result.returncode, 128 + signal.SIGKILL, result.stderr)
            self.assertFalse(number(before) & ~number(after), "saved work was lost")
        else:
            self.assertEqual((result.returncode, result.stdout), (0, "right\n" * ranks), result.stderr)
            self.assertEqual(sum(before) + sum(visits), COUNT)
            self.assertEqual(list((self.folder / "checkpoint").iterdir()), [])
        return sum(after) - sum(before), result

    def test_any_number_of_ranks_gives_the_same_bits(self):
        for ranks in (1, 2, 4):
            with self.subTest(ranks=ranks):
                self.setUp()
                self.run_victim(ranks, "none")

    def test_killed_ranks_lose_nothing_and_count_nothing_twice(self):
        chance = random.Random(1)
        for ranks in (4, 1, 2, 4):
            gained, _ = self.run_victim(ranks, "call", chance.randrange(5000, 40000))
            self.assertGreater(gained, 0)
        self.run_victim(2, "none")

    def test_a_kill_at_any_step_of_a_write_leaves_a_checkpoint(self):
        self.run_victim(1, "call", 5000)
        chance = random.Random(2)
        # A save is fsync, rename, fsync, rename, fsync.
        for step in chance.sample(range(1, 6), 5):
            self.run_victim(chance.choice((1, 2)), "write", step + 5 * chance.randrange(2))
        self.run_victim(4, "none")

    def test_a_full_disk_warns_once_and_the_job_goes_on(self):
        _, result = self.run_victim(2, "full")
        self.assertRegex(result.stderr, r"\Alonghaul: warning: .*No space left.*the range goes on.*\n\Z")

    def test_an_exception_on_one_rank_ends_them_all(self):
        (self.folder / "visits").write_bytes(bytes(COUNT + 24))
        result = mpirun(2, VICTIM, self.folder, "throw")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("no input", result.stderr)


class DigitSum(Case):
    def test_brute_force_agrees_with_dynamic_programming(self):
        result = mpirun(2, DIGIT_SUM, 999999, "--threads", 1)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(result.stdout, "dynamic programming: 417627\nbrute force: 417627\n")

    def test_a_hopeless_search_says_so(self):
        result = mpirun(2, DIGIT_SUM, "1111111111111111111111111", "--threads", 1)
        self.assertEqual((result.returncode, result.stdout), (3, "dynamic programming: 84073786633007\n"))
        self.assertRegex(result.stderr, r"would take about \S+ years")

    def test_the_slurm_script_saves_and_requeues(self):
        """Slurm's three commands are stand-ins. mpirun passes SIGUSR1 on to its ranks."""
        commands = {
            "srun": f'echo $$ > pid; shift; exec {MPIRUN} -n 2 "$@"',
            "scancel": 'test "$*" = "--signal=USR1 42" && kill -USR1 "$(cat pid)"',
            "scontrol": 'echo "scontrol $*"',
        }
        for name, text in commands.items():
            (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (self.folder / name).chmod(0o700)
        path = f"{self.folder}:{os.environ['PATH']}"
        environment = {**os.environ, "PATH": path, "SLURM_JOB_ID": "42", "SLURM_SUBMIT_DIR": str(self.folder)}

        def run_job(n, interrupts):
            with subprocess.Popen(
                [SLURM_SCRIPT, DIGIT_SUM, n, "--threads", "1"],
                cwd=self.folder,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ) as job:
                text = job.stdout.readline() + job.stdout.readline()
                if interrupts:
                    job.send_signal(signal.SIGUSR1)
                return text + job.stdout.read()

        first, second = run_job("999999999999", True), run_job("999999999999", True)
        self.assertIn("dynamic programming: 1644285084\n", first)
        self.assertTrue(first.endswith("scontrol requeue 42\n"), first)
        saved = re.search(r"stopped; ([1-9]\d*) saved", first)[1]
        self.assertIn(f"({saved} resumed)", second)
        (checkpoint,) = self.folder.glob("digit-sum-42/*/longhaul.checkpoint")
        for file in checkpoint.parent.glob("longhaul.checkpoint*"):
            file.write_text("damaged")
        failed = run_job("999999999999", False)
        self.assertIn("restore a copy", failed)
        self.assertNotIn("scontrol", failed)
