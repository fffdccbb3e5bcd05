"""SIGKILL at seeded random moments must always end in the native output, with saved work not redone."""

import json
import os
import random
import shutil
import signal
import time

from case import BUILD, GUEST, NO_PTX, Case, native

KILLS = int(os.environ.get("LONGHAUL_KILLS", "200"))
INTERVAL_S = 0.004
WORKLOADS = BUILD / "workloads"
SIMULATION = BUILD / "tests/checkpoint_simulation"
# Each with its slice and its share of the kills.
PROGRAMS = [
    ([WORKLOADS / "sqrt_sum", "0.004"], "1ms", 0.1),
    ([WORKLOADS / "local_pointers", "0.0009"], "500us", 0.1),
    ([WORKLOADS / "module_state", "0.0009"], "500us", 0.1),
    ([WORKLOADS / "sgemm", "0.0003"], "500us", 0.1),
    ([WORKLOADS / "many_launches", "0.0009"], "1ms", 0.1),
    ([GUEST, "iterate", "60"], "300us", 0.2),
    ([SIMULATION, "20", "400", NO_PTX], "300us", 0.3),
]


class KillsTest(Case):
    def kill_at_random(self, run, chance):
        moment = chance.choice(["start", "write", "write", "work", "work", "work"])
        if moment == "start":
            time.sleep(chance.uniform(0, 0.05))
        for _ in range(0 if moment == "start" else chance.randint(1, 3)):
            run.until("taking" if moment == "write" else "saved")
        time.sleep(chance.uniform(0, 0.002 if moment == "write" else INTERVAL_S))
        if chance.random() < 0.5:
            run.signal_all(signal.SIGKILL)
        else:
            run.process.kill()

    def take_logs(self):
        logs = {file.name: file.read_text() for file in self.scratch.glob("log*")}
        for name in logs:
            (self.scratch / name).unlink()
        return logs

    def run_to_the_end(self, program, slicing, expected, chance, most_kills):
        """Returns how many kills it took."""
        report = self.scratch / "report.json"
        options = ["--slice", slicing, "--checkpoint-every", f"{INTERVAL_S}s", "--report", report]
        saved, kills = None, 0
        while True:
            run = self.start(program, *options)
            if kills < most_kills:
                self.kill_at_random(run, chance)
            run.finish().check_interval(INTERVAL_S)
            self.assertNotRegex(run.messages, "warning:.*checkpoint")
            self.assertIn(run.code, (0, -signal.SIGKILL), run.messages)
            if saved and (run.events or run.code == 0):
                self.assertEqual((run.events[0].kind, run.events[0].work), ("restored", saved["slices"]))
                self.assertGreater(saved["slices"], 0)
                self.restores += 1
            earlier, saved = saved, self.inspect()
            if saved and saved["finished"]:
                break
            kills += 1
            self.during_writes += (self.folder / "longhaul.checkpoint.tmp").exists()
            self.assertTrue(expected.startswith(run.out), run.out)
            for event in run.events:
                if event.kind in ("saved", "restored"):
                    self.assertGreaterEqual(saved["slices"], event.work)
            if earlier:
                self.assertGreaterEqual(saved["elapsed_s"], earlier["elapsed_s"])
            self.in_kernels += bool(saved and saved["fraction"])

        self.assertEqual(run.out, expected)
        self.assertEqual(self.take_logs(), self.logs)
        if earlier and run.code == 0:
            made = sum(kernel["launches"] for kernel in json.loads(report.read_text())["kernels"])
            self.assertEqual(made, self.launches - earlier["launches"] + bool(earlier["kernel"]))
        shutil.rmtree(self.folder)
        return kills

    def test_every_kill_ends_in_the_native_output(self):
        chance = random.Random(1)
        self.restores = self.during_writes = self.in_kernels = 0
        for program, slicing, share in PROGRAMS:
            with self.subTest(program[0].name):
                if program[0] == SIMULATION:
                    program = [*program, self.scratch / "log"]
                expected, self.logs = native(program), self.take_logs()
                self.launches = {"many_launches": 45, GUEST.name: 49, SIMULATION.name: 60}.get(
                    program[0].name, 1
                )
                left = max(round(KILLS * share), 2)
                while left > 0:
                    left -= self.run_to_the_end(program, slicing, expected, chance, left)
        print(
            f"{self.restores} restores, {self.in_kernels} kills in a kernel, {self.during_writes} in a write"
        )
        self.assertGreater(self.restores, KILLS // 10)
        self.assertGreater(self.in_kernels, KILLS // 10)
        self.assertGreaterEqual(self.during_writes, KILLS // 100)
