"""Checks that act on a running program, or need options of their own. Each gets a Session and a program."""

import json
import time

from runs import describe, expect, is_cut, tail

LIMIT_S = 35


def command(session, verb, run, *options):
    return session.start([session.longhaul, verb, *options, str(run.process.pid)]).finish(10).succeeded()


def status(session, run):
    """Returns the run's kernel as `status` shows it, or an empty dictionary."""
    listed = session.start([session.longhaul, "status", "--json"]).finish(10).succeeded()
    runs = [entry for entry in json.loads(listed.stdout)["runs"] if entry["pid"] == run.process.pid]
    return next((kernel for entry in runs for kernel in entry["kernels"]), {})


def wait_for_progress(session, run):
    run.wait_until(lambda: status(session, run).get("fraction"), LIMIT_S, "`status` gave no progress")


def pause_and_resume(session, program):
    with session.start([program, "3000000", "grid_of_millions"], []) as run:
        wait_for_progress(session, run)
        command(session, "pause", run)
        time.sleep(0.3)
        paused = status(session, run)
        time.sleep(0.5)
        expect(paused.get("state") == "paused" and paused.get("method") == "blocks", f"`status`: {paused}")
        expect(0 < paused["fraction"] == status(session, run)["fraction"] < 1, f"it went on from {paused}")
        command(session, "resume", run)
        run.finish(LIMIT_S).succeeded()
    native = session.start([program, "0", "grid_of_millions"]).finish(LIMIT_S).succeeded()
    expect(run.stdout == native.stdout, f"it printed '{tail(run.stdout)}'")
    return f"paused at {paused['fraction']:.0%}"


def cancel(session, program):
    with session.start([program, "15000000", "grid_of_millions"], []) as run:
        wait_for_progress(session, run)
        command(session, "cancel", run)
        run.finish(8)
    expect(run.code == 1 and "cudaDeviceSynchronize" in run.stderr and not run.stdout, run.ending())
    return "the program got an error"


def strict(session, program):
    # The slice is long because other processes share the GPU, which makes a block seem slow.
    options = ["--strict", "--slice", "500ms"]
    run = session.start([program, "1000000", "grid_of_millions"], options).finish(LIMIT_S).succeeded()
    (kernel,) = run.kernels()
    expect(is_cut(kernel) and kernel["sliced"] and "wrong" not in run.stdout, describe(kernel))
    return describe(kernel)


def long_block_is_named(case, session, program):
    with session.start([program, "2500000", case], []) as run:
        run.wait_until(lambda: "warning" in run.stderr, LIMIT_S, "there was no warning")
        warned = time.monotonic()
        run.wait_until(lambda: run.stdout or run.code is not None, LIMIT_S, "the kernel did not end")
        early_s = time.monotonic() - warned
        run.finish(LIMIT_S).succeeded()
    expect("long_block" in run.stderr and "PTX" in run.stderr, f"no name or no advice: {tail(run.stderr)}")
    expect(early_s > 0.5, f"the warning came only {early_s:.1f} s before the end: {tail(run.stderr)}")
    return f"{early_s:.1f} s before its end"


def long_block_fails_strict(case, session, program):
    run = session.start([program, "500000", case], ["--strict"]).finish(LIMIT_S)
    expect(run.code != 0 and not run.timed_out and "long_block" in run.stderr, run.ending())
    return f"exit {run.code}"


def library_job(options, session, program):
    run = session.start([program, "1000000", "job"], options).finish(LIMIT_S).succeeded()
    expect("wrong" not in run.stdout, tail(run.stdout))
    for kernel in run.kernels() if options is not None else []:
        expect(is_cut(kernel), describe(kernel))
    return "paused, resumed and cancelled"
