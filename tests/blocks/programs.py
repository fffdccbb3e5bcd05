#!/usr/bin/env python3
"""Checks the `blocks` method on an sm_90 GPU, with the CUDA programs of this folder.

    tests/blocks/programs.py build [--only REGEX]

Each case must print its native output at every slice length, and the report must show the cut.
"""

import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import scenarios
from runs import CORES, ROOT, Failure, Session, describe, expect, is_cut, side_by_side, tail

# Each slice length, and the microseconds for which a kernel lasts at it.
SLICES = {"50ms": 100_000, "200us": 2_000, "stress": 500}
NATIVE = "native"
LIMIT_S = 35


def cut(kernel, _length):
    return is_cut(kernel)


def cut_by_short_slices(kernel, length):
    return is_cut(kernel) or length == "50ms"


def cut_or_refused(kernel, _length):
    return is_cut(kernel) or kernel["reason_code"] not in (None, "no-ptx", "driver-error")


def cut_by_either_method(kernel, _length):
    return kernel.get("method") in ("threads", "blocks") and kernel["slices"] > kernel["launches"]


def whole(kernel, _length):
    return kernel["slices"] == kernel["launches"]


@dataclass(frozen=True)
class Build:
    source: str
    flags: tuple = ("-gencode=arch=compute_90,code=sm_90",)

    def plus(self, *flags):
        return replace(self, flags=self.flags + flags)


@dataclass
class Group:
    """Cases that share a process. `cases` gives each the test that its kernel's report must pass."""

    name: str
    build: Build
    cases: dict
    lengths: tuple = (NATIVE, *SLICES)
    faults: bool = False  # Whether the last kernel faults, so that `run` exits 1.
    kernels: dict = field(default_factory=dict)  # Part of a kernel's name, where that is not the case's name.
    may_spin: bool = False  # Whether a kernel may run for seconds at any slice length.
    results: dict = field(default_factory=lambda: defaultdict(dict))  # By slice length, and then by case.


def each(test, names):
    return dict.fromkeys(names.split(), test)


GRIDS, MODULES, WAITS, ORDERING = map(Build, ("grids", "modules", "waits", "ordering"))
HOPPER = Build("hopper", ("-gencode=arch=compute_90a,code=sm_90a",))
SHAPES = (
    "grid_1d grid_2d grid_3d grid_tall grid_of_millions partial_warps full_blocks grid_stride large_shared"
)
PARAMETERS = "no_parameters odd_parameters parameters_4096 parameters_4348 parameters_20000"
IN_MODULES = """device_variables managed_variables constant_variables prints function_pointers virtual_calls
    recursion textures"""
IN_HOPPER = "clusters_fixed clusters_counted clusters_unused mbarrier tensor_copy wgmma"
PROGRAMMATIC = "programmatic_launch programmatic_event"
GROUPS = [
    Group("huge", GRIDS, each(cut, "grid_huge"), lengths=("50ms",)),
    Group(
        "grids",
        GRIDS,
        each(cut, f"{SHAPES} {PARAMETERS}") | each(cut_or_refused, "parameters_32764"),
        kernels={f"parameters_{size}": f"parameters<{size}" for size in (4096, 4348, 20000, 32764)},
    ),
    Group("modules", MODULES, each(cut, f"{IN_MODULES} failed_assert"), faults=True),
    Group("rdc", MODULES.plus("-rdc=true"), each(cut, IN_MODULES)),
    Group("debug", MODULES.plus("-G"), each(cut_by_either_method, IN_MODULES)),
    Group("hopper", HOPPER, each(cut, IN_HOPPER)),
    Group("hopper-ptx", HOPPER.plus("-gencode=arch=compute_90a,code=compute_90a"), each(cut, IN_HOPPER)),
    Group(
        "cub",
        Build("cub"),
        each(cut_by_short_slices, "scan sort"),
        kernels={"scan": "DeviceScanKernel", "sort": "DeviceRadixSortOnesweepKernel"},
    ),
    Group("waits", WAITS, each(whole, "persistent cooperative") | each(cut, "last_block earlier_neighbour")),
    Group("hazard", WAITS, each(cut, "later_neighbour"), may_spin=True),
    Group("ordering", ORDERING, each(cut, f"chains streams graph {PROGRAMMATIC}")),
    Group(
        "ordering-ptx",
        ORDERING.plus("-gencode=arch=compute_90,code=compute_90"),
        each(cut_by_either_method, PROGRAMMATIC),
        lengths=(NATIVE, "50ms", "200us"),
    ),
]


def list_scenarios(library):
    job = Build("job").plus(f"-L{library}", "-llonghaul_runtime", f"-Xlinker=-rpath={library}")
    listed = {
        "control/pause": (GRIDS, scenarios.pause_and_resume),
        "control/cancel": (GRIDS, scenarios.cancel),
        "control/strict": (GRIDS, scenarios.strict),
        "library/alone": (job, partial(scenarios.library_job, None)),
        "library/under_run": (job, partial(scenarios.library_job, [])),
    }
    for case in ("long_block_alone", "long_block_among_many"):
        listed[f"named/{case}"] = (GRIDS, partial(scenarios.long_block_is_named, case))
        listed[f"strict/{case}"] = (GRIDS, partial(scenarios.long_block_fails_strict, case))
    return listed


def compile_program(session, build, number):
    program = session.folder / f"{build.source}{number}"
    source = ROOT / f"tests/blocks/programs/{build.source}.cu"
    includes = [f"-I{ROOT}/workloads", f"-I{ROOT}/include"]
    session.start(["nvcc", "-std=c++17", *includes, source, *build.flags, "-o", program]).finish(
        120
    ).succeeded()
    return program


def run_cases(session, group, length, built):
    """Gives each case a process and its sorted lines, or None. A case that ends a process loses no other."""
    if built.exception():
        return
    results, left = group.results[length], list(group.cases)
    options = None if length == NATIVE else ["--slice", length]
    deadline = time.monotonic() + LIMIT_S + 5
    while left and (seconds := min(LIMIT_S, deadline - time.monotonic())) > 0:
        run = session.start([built.result(), str(SLICES.get(length, 0)), *left], options).finish(seconds)
        for text, case in re.findall(r"(.*?)^end (\w+)\n", run.stdout, re.S | re.M):
            results[case] = run, sorted(text.splitlines())
            left.remove(case)
        if left:
            results[left.pop(0)] = run, None


def judge_run(group, case, length):
    expect(case in group.results[length], "not run, since other cases used up the time")
    run, lines = group.results[length][case]
    expect(lines is not None, run.ending())
    expect(not any(line.startswith("wrong") for line in lines), tail("; ".join(lines)))
    if length == NATIVE:
        return "ran"
    native = group.results[NATIVE].get(case, (None, None))[1] if NATIVE in group.lengths else lines
    expect(lines == native, f"printed {tail(str(lines), 150)}, and natively {tail(str(native), 150)}")
    if case == list(group.cases)[-1]:
        expect(run.code == int(group.faults), run.ending())
    name = group.kernels.get(case, f"{case}(")
    kernel = next((kernel for kernel in run.kernels() if name in kernel["name"]), None)
    expect(kernel, f"the report lacks {name}")
    expect(group.cases[case](kernel, length), f"not {group.cases[case].__name__}: {describe(kernel)}")
    return kernel["reason_code"] or f"{kernel['slices']}/{kernel['launches']}"


def judge_case(group, case, built):
    """Returns the slices and launches at each length. A failure names all the lengths that share it."""
    built.result()
    figures, failures = [], {}
    for length in group.lengths:
        try:
            figures.append(judge_run(group, case, length))
        except Failure as failure:
            failures.setdefault(str(failure), []).append(length)
    expect(not failures, " | ".join(f"at {', '.join(at)}: {why}" for why, at in failures.items()))
    return " ".join(figure for figure in figures if figure != "ran")


def check_scenario(session, name, scenario, built):
    session.check(name, lambda: scenario(session, built.result()))


def choose_groups(is_chosen):
    for group in GROUPS:
        cases = {case: test for case, test in group.cases.items() if is_chosen(f"{group.name}/{case}")}
        if cases:
            yield replace(group, cases=cases, faults=group.faults and list(group.cases)[-1] in cases)


def run_all(session, groups, others, built):
    """Runs the brief kernels first, since a slice may wait for the turn of every process with a long one."""
    brief, long = [], []
    for group in groups:
        for length in group.lengths:
            run = partial(run_cases, session, group, length, built[group.build])
            (long if length == "50ms" or group.may_spin else brief).append(run)
    for name, (build, scenario) in others.items():
        long.append(partial(check_scenario, session, name, scenario, built[build]))
    for runs in (brief, long):
        side_by_side(lambda run: run(), runs, at_once=2 * CORES)


def main():
    only = "runs only the cases whose GROUP/CASE matches"
    session = Session(__doc__, lambda parser: parser.add_argument("--only", default="", help=only))
    is_chosen = re.compile(session.options.only).search
    groups = list(choose_groups(is_chosen))
    others = {
        name: s for name, s in list_scenarios(session.build / "lib/longhaul").items() if is_chosen(name)
    }
    builds = dict.fromkeys([group.build for group in groups] + [build for build, _ in others.values()])
    with ThreadPoolExecutor(CORES) as pool:
        built = {build: pool.submit(compile_program, session, build, i) for i, build in enumerate(builds)}
        run_all(session, groups, others, built)
    for group in groups:
        for case in group.cases:
            session.check(f"{group.name}/{case}", partial(judge_case, group, case, built[group.build]))
    return session.exit_code()


if __name__ == "__main__":
    sys.exit(main())
