#!/usr/bin/env python3
"""Usage: scripts/draw_run.py OUT.svg RUN_ARGUMENT...

Runs `longhaul run` from PATH with these arguments, and draws what it printed above the trace of its longest
kernel. For the README's picture, run this in build/workloads:

    ../../scripts/draw_run.py ../../docs/run.svg --device cpu --watchdog 2s --heartbeat 1s -- ./sqrt_sum 1.5
"""

import json
import shlex
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path
from typing import Any

WIDTH, MARGIN, LINE, BAR = 860, 20, 20, 22
TEXT, PROMPT, FAINT, JOB, SLICES = "#e6edf3", "#7ee787", "#9198a1", "#6e7681", ("#58a6ff", "#1f6feb")

Event = dict[str, Any]


def record(arguments: list[str]) -> tuple[list[str], list[Event]]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["longhaul", "run", "--trace", f"{folder}/trace.json", *arguments]
        run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
        return run.stdout.splitlines(), json.loads(Path(folder, "trace.json").read_text())["traceEvents"]


def text(x: float, y: float, words: str, colour: str = TEXT) -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}">{escape(words)}</text>'


def draw_trace(events: list[Event], top: int) -> list[str]:
    job = max((event for event in events if event.get("cat") == "job"), key=lambda event: event["dur"])
    slices = [
        event
        for event in events
        if event.get("cat") == "slice"
        and (event["pid"], event["tid"]) == (job["pid"], job["tid"])
        and 0 <= event["ts"] - job["ts"] < job["dur"]
    ]
    pixels_per_us = (WIDTH - 2 * MARGIN) / job["dur"]

    def bar(event: Event, y: int, colour: str) -> str:
        x, width = MARGIN + (event["ts"] - job["ts"]) * pixels_per_us, event["dur"] * pixels_per_us
        return f'<rect x="{x:.2f}" y="{y}" width="{width:.2f}" height="{BAR}" fill="{colour}"/>'

    longest_ms = max(event["dur"] for event in slices) / 1e3
    title = f"trace.json: one launch ran as {len(slices)} short ones, the longest {longest_ms:.1f} ms"
    shapes = [
        text(MARGIN, top, title, FAINT),
        bar(job, top + 10, JOB),
        text(MARGIN + 6, top + 26, job["name"]),
    ]
    shapes += [bar(event, top + 12 + BAR, SLICES[index % 2]) for index, event in enumerate(slices)]
    for second in range(int(job["dur"] / 1e6) + 1):
        x = MARGIN + second * 1e6 * pixels_per_us
        shapes.append(f'<rect x="{x:.1f}" y="{top + 14 + 2 * BAR}" width="1" height="16" fill="{FAINT}"/>')
        if x < WIDTH - 2 * MARGIN:
            shapes.append(text(x + 4, top + 28 + 2 * BAR, f"{second} s", FAINT))
    return shapes


def draw(arguments: list[str], lines: list[str], events: list[Event]) -> str:
    shapes = [text(MARGIN, 30, "$ longhaul run --trace trace.json " + shlex.join(arguments), PROMPT)]
    shapes += [text(MARGIN, 30 + row * LINE, line) for row, line in enumerate(lines, 1)]
    top = 30 + (len(lines) + 2) * LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 90}"'
            ' font-family="monospace" font-size="13">',
            '<rect width="100%" height="100%" rx="8" fill="#0d1117"/>',
            *shapes,
            *draw_trace(events, top),
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_text(draw(sys.argv[2:], *record(sys.argv[2:])))
