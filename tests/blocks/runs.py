"""What the checks of the `blocks` method share: processes with time limits, reports and verdicts."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORES = 16


class Failure(Exception):
    pass


def expect(holds, otherwise):
    if not holds:
        raise Failure(otherwise)


def tail(text, length=300):
    return " ".join(text.split())[-length:]


def is_cut(kernel):
    return kernel.get("method") == "blocks" and kernel["slices"] > kernel["launches"]


def describe(kernel):
    reason = f", {kernel['reason_code']}: {kernel['reason']}" if kernel["reason_code"] else ""
    return f"{kernel.get('method')}, {kernel['slices']} slices of {kernel['launches']} launches{reason}"


class Process:
    """A started command. Its output goes to files, so that it can be read while the command runs."""

    def __init__(self, command, folder, environment=None):
        self.folder, self.report = folder, folder / "report.json"
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                command,
                env=os.environ | (environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.timed_out = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # SIGTERM comes first, so that `run` can still write its report.
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.code is None:
                os.killpg(self.process.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(2)

    def finish(self, seconds):
        with self:
            try:
                self.process.wait(seconds)
            except subprocess.TimeoutExpired:
                self.timed_out = True
        return self

    def finish_unless_silent(self, start_s, silence_s, deadline):
        """Ends the command if it takes `start_s` for its first output, or `silence_s` for more."""
        size, limit = 0, time.monotonic() + start_s
        while self.code is None and time.monotonic() < min(deadline, limit):
            time.sleep(0.1)
            if len(self.stdout) > size:
                size, limit = len(self.stdout), time.monotonic() + silence_s
        return self.finish(0)

    def wait_until(self, condition, seconds, otherwise):
        """Returns the first true value of `condition` while the command runs."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            expect(self.code is None and time.monotonic() < deadline, f"{otherwise}; {self.ending()}")
            time.sleep(0.02)
        return value

    def ending(self):
        how = "timed out" if self.timed_out else "still runs" if self.code is None else f"exit {self.code}"
        return f"{how}: {tail(self.stderr)}"

    def succeeded(self):
        expect(self.code == 0, self.ending())
        return self

    @property
    def code(self):
        return self.process.poll()

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text(errors="replace")

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def has_report(self):
        return self.report.exists() and self.report.stat().st_size > 0

    def kernels(self):
        expect(self.has_report(), f"there is no report; {self.ending()}")
        return json.loads(self.report.read_text())["kernels"]


class Session:
    """One run of a script of checks, with a folder and a cache of its own."""

    def __init__(self, description, add_options=lambda parser: None):
        parser = argparse.ArgumentParser(
            description=description, formatter_class=argparse.RawTextHelpFormatter
        )
        parser.add_argument("build", type=Path, help="the folder with longhaul's bin/ and lib/")
        parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the programs and their output")
        add_options(parser)
        self.options = parser.parse_args()
        self.build = self.options.build.resolve()
        self.longhaul = self.build / "bin/longhaul"
        if not self.longhaul.is_file():
            parser.error(f"there is no {self.longhaul}")
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = (self.options.keep or Path(self.scratch.name)).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        os.environ["LONGHAUL_RUNTIME_DIR"] = self.scratch.name
        os.environ.setdefault("LONGHAUL_CACHE_DIR", f"{self.scratch.name}/cache")
        self.began = time.monotonic()
        self.verdicts = []

    def start(self, command, options=None, environment=None):
        """Starts the command natively, or under `longhaul run` if there are options.

        In an option, `{}` stands for the folder of the process.
        """
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        if options is not None:
            options = [option.format(folder) for option in ["--report", "{}/report.json", *options]]
            command = [self.longhaul, "run", *options, "--", *command]
        (folder / "command").write_text(" ".join(map(str, command)) + "\n")
        return Process(command, folder, environment)

    def check(self, name, test):
        """Prints what `test` returns, or why it failed."""
        try:
            passed, text = True, test()
        except Exception as error:
            passed, text = False, error if isinstance(error, Failure) else repr(error)
        self.say(passed, name, text)

    def say(self, passed, name, text):
        self.verdicts.append(passed)
        print(f"{'ok  ' if passed else 'FAIL'} {name}: {text}\n", end="", flush=True)

    def exit_code(self):
        seconds = time.monotonic() - self.began
        print(f"{sum(self.verdicts)} of {len(self.verdicts)} pass, in {seconds:.0f} s")
        return 0 if self.verdicts and all(self.verdicts) else 1


def side_by_side(function, items, at_once=CORES):
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(function, items))
