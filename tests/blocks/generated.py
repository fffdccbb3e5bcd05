#!/usr/bin/env python3
"""Checks that generated kernels, assembled for sm_90, give their native bytes when `blocks` cuts them.

    tests/blocks/generated.py build [--count N]

Needs ptxas, and the generator: tests/differential/differential in the build.
"""

import re
import subprocess
import sys
import time
from functools import partial

from runs import ROOT, Session, describe, expect, is_cut, side_by_side, tail

GUEST = ROOT / "tests/blocks/generated_guest.py"
EXPECTED_FAILURES = ROOT / "tests/differential/tool/expected_failures.h"
PROCESSES = 6
START_S = 20
BUDGET_S = 50
MOST_FAILURES_SHOWN = 10


def is_usable(ptx):
    """The kernel must allow a wider grid, and not have lanes at different barriers, which GPUs get wrong."""
    first_barrier = re.search(r"\b(bar|barrier)\.sync\b", ptx.partition(".entry k(")[2])
    return "any_grid" in ptx.partition("\n")[0] and not (first_barrier and first_barrier[1] == "barrier")


def generate(session):
    """Returns the PTX of each usable seed. Some spare ones make up for those that have no loop."""
    count = session.options.count * 115 // 100
    command = [session.build / "tests/differential/differential", "--print", "--seeds", f"1..{2 * count + 8}"]
    texts = re.split(r"^(?=// launch:)", session.start(command).finish(60).succeeded().stdout, flags=re.M)[1:]
    wrong_natively = set(map(int, re.findall(r"^ *\{(\d+),", EXPECTED_FAILURES.read_text(), re.M)))
    kernels = [
        (seed, ptx) for seed, ptx in enumerate(texts, 1) if seed not in wrong_natively and is_usable(ptx)
    ]
    return kernels[:count]


def assemble(session, kernel):
    seed, ptx = kernel
    source, cubin = (session.folder / f"{seed}.{suffix}" for suffix in ("ptx", "cubin"))
    source.write_text(ptx.replace(".entry k(", f".entry k{seed}("))
    try:
        subprocess.run(
            ["ptxas", "-arch=sm_90", source, "-o", cubin], capture_output=True, timeout=20, check=True
        )
    except subprocess.SubprocessError:
        return None
    return cubin


def run_share(session, repeats, options, cubins):
    """Returns each kernel's digest or None, and its process. A kernel that ends a process loses no other."""
    results, deadline = {}, time.monotonic() + BUDGET_S
    while (left := cubins[len(results) :]) and time.monotonic() < deadline:
        run = session.start([sys.executable, "-B", GUEST, str(repeats), *left], options)
        lines = run.finish_unless_silent(START_S, 10 if options else 3, deadline).stdout.splitlines()
        for seed, _, digest in (line.partition(" ") for line in lines or [left[0].stem]):
            results[seed] = digest or None, run
    return results


def run_all(session, cubins, repeats, options=None):
    shares = [cubins[first::PROCESSES] for first in range(PROCESSES)]
    results = side_by_side(partial(run_share, session, repeats, options), shares)
    return {seed: result for share in results for seed, result in share.items()}


def native_digests(session, cubins, repeats):
    """Returns the digest of each kernel that repeats its result natively."""
    results = run_all(session, cubins, repeats)
    digests = {seed: digest for seed, (digest, _) in results.items() if digest not in (None, "unstable")}
    others = [
        f"{seed} ({digest or run.ending()})" for seed, (digest, run) in results.items() if seed not in digests
    ]
    seconds = time.monotonic() - session.began
    print(
        f"     after {seconds:.0f} s, {len(digests)} of {len(cubins)} repeat natively", tail(" ".join(others))
    )
    return digests


def show(seeds, explain):
    for seed in seeds[:MOST_FAILURES_SHOWN]:
        print(f"     seed {seed}: {explain(seed)}")


def check(session):
    cubins = {c.stem: c for c in side_by_side(partial(assemble, session), generate(session)) if c}
    native = native_digests(session, list(cubins.values()), 3)
    sliced = run_all(session, [cubins[seed] for seed in native], 1, ["--slice", "stress"])
    runs = {run for _, run in sliced.values() if run.has_report()}
    reports = {kernel["name"][1:]: kernel for run in runs for kernel in run.kernels()}

    wrong = [seed for seed, (digest, _) in sliced.items() if digest != native[seed]]
    same = [seed for seed in sliced if seed not in wrong]
    # A few kernels seldom differ from themselves, which only many native runs show.
    if 0 < len(wrong) <= MOST_FAILURES_SHOWN:
        again = native_digests(session, [cubins[seed] for seed in wrong], 100)
        wrong = [seed for seed in wrong if again.get(seed) == native[seed]]
    uncut = [seed for seed in same if seed not in reports or not is_cut(reports[seed])]
    show(wrong, lambda seed: "other bytes" if sliced[seed][0] else sliced[seed][1].ending())
    refused = [seed for seed in uncut if reports.get(seed, {}).get("reason_code")]
    show(refused or uncut[:1], lambda seed: describe(reports[seed]) if seed in reports else "no report")

    agree = len(same) - len(uncut)
    text = (
        f"{agree} are cut and agree, {len(wrong)} go wrong, {len(uncut)} are not cut ({len(refused)} refused)"
    )
    text += f", and {len(native) - len(sliced)} were not reached"
    expect(agree >= session.options.count and not wrong, text)
    return text


def main():
    count = "how many kernels must be cut and agree (default: 1000)"
    session = Session(
        __doc__, lambda parser: parser.add_argument("--count", type=int, default=1000, help=count)
    )
    session.check("generated kernels", partial(check, session))
    return session.exit_code()


if __name__ == "__main__":
    sys.exit(main())
