"""Runs programs, each with a time limit."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


class Failure(Exception):
    """A figure could not be had."""


@dataclass
class Run:
    stdout: str
    stderr: str
    began: float  # By time.monotonic().
    ended: float

    def figure(self, label: str) -> float:
        """The number on stderr's line `LABEL NUMBER`."""
        found = re.findall(rf"^{label} ([\d.]+)$", self.stderr, re.M)
        if len(found) != 1:
            raise Failure(f"{len(found)} lines of {label}: {tail(self.stderr)}")
        return float(found[0])

    def warnings(self) -> list[str]:
        return re.findall(r"^longhaul: warning: (.*)$", self.stderr, re.M)


def tail(text: str) -> str:
    return " ".join(text.split())[-400:]


def kill_group(process: "subprocess.Popen[str]") -> None:
    # Until it is waited for, even a dead leader keeps the group's id from being reused.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def run(
    command: Command,
    timeout_s: float,
    environment: Mapping[str, str] | None = None,
    codes: Sequence[int] = (0,),
) -> Run:
    began = time.monotonic()
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="backslashreplace",
        text=True,
        start_new_session=True,
    )
    try:
        stdout, stderr = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired as expired:
        said = (expired.stderr or b"").decode(errors="replace")
        raise Failure(f"no end in {timeout_s:.0f} s. {tail(said)}") from None
    finally:
        kill_group(process)
    if process.returncode not in codes:
        raise Failure(f"exit {process.returncode}: {tail(stderr or stdout)}")
    return Run(stdout, stderr, began, time.monotonic())


class Conversation:
    """A program that answers each line of stdin with one of stdout."""

    def __init__(self, command: Command, environment: Mapping[str, str], log: Path) -> None:
        self._log = log
        with log.open("w") as stderr:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                start_new_session=True,
            )

    def ask(self, question: str, timeout_s: float) -> str:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(stdin.fileno(), f"{question}\n".encode())
        if not select.select([stdout], [], [], timeout_s)[0]:
            kill_group(self._process)
            raise Failure(f"no answer in {timeout_s:.0f} s. {tail(self.stderr())}")
        if answer := stdout.readline():
            return answer
        raise Failure(f"it ended: {tail(self.stderr())}")

    def stderr(self) -> str:
        return self._log.read_text(errors="replace")

    def close(self, timeout_s: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=timeout_s)
        kill_group(self._process)
