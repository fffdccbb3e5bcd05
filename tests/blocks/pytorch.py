#!/usr/bin/env python3
"""Checks that PyTorch's operations give their native bytes when the `blocks` method cuts them at 200 us.

    tests/blocks/pytorch.py build [--only REGEX]

Needs a GPU with 75 GB. A pass that does not repeat its bytes natively is not compared.
"""

import json
import sys
import time
from collections import Counter
from functools import partial

from runs import ROOT, Session, expect, side_by_side, tail

GUEST = ROOT / "tests/blocks/torch_guest.py"
SHARDS = 2
WANTED = 100
START_S = 45
SILENCE_S = 20
BUDGET_S = 90


def cut_stretches(run):
    """Returns the numbers of the stretches between marks in which `blocks` cut a kernel."""
    by_blocks = {kernel["name"] for kernel in run.kernels() if kernel.get("method") == "blocks"}
    events = json.loads((run.folder / "trace.json").read_text())["traceEvents"]
    stretch, cut = 0, set()
    for job in sorted((event for event in events if event.get("cat") == "job"), key=lambda job: job["ts"]):
        stretch += job["name"] == "mark"
        if job["name"] in by_blocks and job["args"]["slices"] > 1:
            cut.add(stretch)
    marks = sum(kernel["launches"] for kernel in run.kernels() if kernel["name"] == "mark")
    expect(run.code != 0 or stretch == marks, f"the trace has {stretch} of {marks} marks")
    return cut


def run_shard(session, shard):
    """Returns each operation's last line and process. A shard of None runs all of them natively, twice."""
    is_native = shard is None
    options = None if is_native else ["--slice", "200us", "--quiet", "--trace", "{}/trace.json"]
    arguments = (
        ["2", session.options.only, "0", "1"] if is_native else ["1", session.options.only, shard, SHARDS]
    )
    results, deadline = {}, session.began + BUDGET_S
    while True:
        command = [sys.executable, "-B", GUEST, *map(str, arguments), str(len(results))]
        run = session.start(command, options).finish_unless_silent(START_S, SILENCE_S, deadline)
        lines = [json.loads(line) for line in run.stdout.splitlines() if line.startswith('{"name"')]
        results |= {line["name"]: line | {"process": run} for line in lines}
        if run.code == 0 or not lines or len(lines[-1]) > 1 or time.monotonic() > deadline:
            name = "native process" if is_native else f"process {shard}"
            session.say(run.code == 0, name, f"{len(results)} operations" if run.code == 0 else run.ending())
            return results


def error_of(result):
    return None if "runs" in result else result.get("error") or result["process"].ending()


class Tally:
    """Sorts the passes of operations by their outcome."""

    def __init__(self, session):
        self.session, self.cut, self.lists = session, {}, {}

    def note(self, outcome, name):
        self.lists.setdefault(outcome, []).append(name)

    def read_trace(self, run):
        self.cut[run] = cut_stretches(run)
        refusals = Counter(kernel["reason_code"] for kernel in run.kernels() if kernel["reason_code"])
        return f"{len(run.kernels())} kernels; not sliced: {dict(refusals)}"

    def add(self, name, native, sliced):
        if error := error_of(native):
            return self.note("fail natively", f"{name} ({tail(error, 80)})")
        if not sliced:
            return self.note("not reached", name)
        if error := error_of(sliced):
            return self.session.say(False, name, error)
        outcomes = {part: self.outcome(name, part, native["runs"], sliced) for part in native["runs"][0]}
        if list(outcomes.values()) == ["cut", "cut"]:
            return self.note("cut in both passes", name)
        for part, outcome in outcomes.items():
            self.note(f"{part} {outcome}", name)

    def outcome(self, name, part, native_runs, sliced):
        stretch, digest = sliced["runs"][0][part]
        is_cut = stretch in self.cut.get(sliced["process"], ())
        if len({run[part][1] for run in native_runs}) > 1:
            return "does not repeat"
        if digest != native_runs[0][part][1]:
            self.session.say(False, f"{name} {part}", f"other bytes, {'cut' if is_cut else 'not cut'}")
            return "differs"
        return "cut" if is_cut else "not cut"

    def verdict(self):
        for outcome, names in sorted(self.lists.items()):
            print(f"     {outcome}, {len(names)}: {'' if 'both' in outcome else ' '.join(names)[:600]}")
        count = len(self.lists.get("cut in both passes", []))
        text = f"{count} are cut forward and backward, and give their native bytes"
        expect(self.session.options.only or count >= WANTED, f"only {text}")
        expect("not reached" not in self.lists, f"some were not reached; {text}")
        return text


def main():
    only = "runs only the operations that match"
    session = Session(__doc__, lambda parser: parser.add_argument("--only", default="", help=only))
    native, *shards = side_by_side(partial(run_shard, session), [None, *range(SHARDS)])
    sliced = {name: result for shard in shards for name, result in shard.items()}
    tally = Tally(session)
    for run in dict.fromkeys(result["process"] for result in sliced.values()):
        session.check("trace", partial(tally.read_trace, run))
    for name, result in native.items():
        tally.add(name, result, sliced.get(name))
    session.check(f"{len(native)} operations", tally.verdict)
    return session.exit_code()


if __name__ == "__main__":
    sys.exit(main())
