#!/usr/bin/env python3
"""Checks `doctor` and `run --device` against a real GPU. Changes no setting.

Usage: tests/doctor/gpu.py PATH/TO/longhaul
"""

import json
import os
import statistics
import subprocess
import sys
import time
import xml.etree.ElementTree as ET

# Prints each device's UUID and whether it has a watchdog, as a program sees them.
LIST_DEVICES = """
import ctypes, uuid
cuda = ctypes.CDLL("libcuda.so.1")
count, timeout, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
for device in range(count.value):
    assert cuda.cuDeviceGetUuid(raw, device) == 0
    assert cuda.cuDeviceGetAttribute(ctypes.byref(timeout), 17, device) == 0
    print(f"GPU-{uuid.UUID(bytes=raw.raw)}", timeout.value)
"""

failures = []


def run(*command, **environment):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | environment)


def check(what, seen, wanted, detail=""):
    print(f"ok    {what}: {seen}" if seen == wanted else f"FAIL  {what}: {seen!r}, not {wanted!r} {detail}")
    if seen != wanted:
        failures.append(what)


def compare_with_smi(report, devices):
    smi = ET.fromstring(run("nvidia-smi", "-q", "-x").stdout)
    rows = run("nvidia-smi", "--query-gpu=uuid,index", "--format=csv,noheader").stdout.splitlines()
    indexes = {row.split(", ")[0]: int(row.split(", ")[1]) for row in rows}
    check("driver", report["driver_version"], smi.findtext("driver_version"))
    check("CUDA", report["cuda_version"], smi.findtext("cuda_version"))
    check("UUIDs", sorted(gpu["uuid"] for gpu in report["gpus"]), sorted(indexes))
    states = {"Enabled": True, "Yes": True, "Disabled": False, "No": False}
    for theirs in smi.iter("gpu"):
        uuid = theirs.findtext("uuid")
        ours = next((gpu for gpu in report["gpus"] if gpu["uuid"] == uuid), None)
        if ours is None:
            continue
        check("name", ours["name"], theirs.findtext("product_name"))
        check("nvidia-smi index", ours["smi_index"], indexes[uuid])
        check("display active", ours["display_active"], states.get(theirs.findtext("display_active")))
        attached = theirs.findtext("display_attached") or theirs.findtext("display_mode")
        check("monitor attached", ours["display_connected"], states.get(attached), attached)
        check("driver model", ours["driver_model"] or "N/A", theirs.findtext("driver_model/current_dm"))
        if ours["cuda_index"] is not None:
            check("CUDA's own answer", f"{uuid} {ours['watchdog']['enabled']:d}", devices[ours["cuda_index"]])


def try_devices(longhaul, devices):
    uuid = devices[-1].split()[0]
    for device in ("auto", "gpu", "0", uuid, uuid[:12]):
        result = run(longhaul, "run", "--device", device, "--", sys.executable, "-c", LIST_DEVICES)
        seen = result.stdout.splitlines()
        check(f"--device {device} hides nothing", sorted(seen), sorted(devices), result.stderr)
        check("and puts first", seen[:1], [devices[-1 if device.startswith("GPU") else 0]])
    for device, says in ((str(len(devices)), "there is no GPU"), ("GPU-00000000-0000", "no GPU has")):
        result = run(longhaul, "run", "--device", device, "--", "true")
        refused = result.returncode == 1 and says in result.stderr
        check(f"--device {device} is refused", refused, True, result.stderr)


def time_start_up(longhaul, devices):
    times = {"gpu": [], "auto": [], devices[0].split()[0]: []}
    for round_number in range(15):
        for device, samples in times.items():
            if round_number < 2 or not device.startswith("GPU"):
                start = time.perf_counter()
                run(longhaul, "run", "--device", device, "--", "true")
                samples.append((time.perf_counter() - start) * 1000)
    medians = {device: round(statistics.median(samples), 1) for device, samples in times.items()}
    print("median ms of `run --device D -- true`:", medians)
    if len(devices) == 1:
        nodes = sorted(name for name in os.listdir("/dev") if name.startswith("nvidia"))
        check("auto adds under 3 ms", medians["auto"] - medians["gpu"] < 3, True, f"with nodes {nodes}")


def main(longhaul):
    result = run(longhaul, "doctor")
    print(result.stdout, result.stderr, "CUDA_VISIBLE_DEVICES:", os.environ.get("CUDA_VISIBLE_DEVICES"))
    devices = run(sys.executable, "-c", LIST_DEVICES).stdout.splitlines()
    report = json.loads(run(longhaul, "doctor", "--json").stdout)
    compare_with_smi(report, devices)
    hidden = json.loads(run(longhaul, "doctor", "--json", CUDA_VISIBLE_DEVICES="").stdout)
    check("with all hidden", (hidden["verdict_code"], len(hidden["gpus"])), ("no-gpu", len(report["gpus"])))
    try_devices(longhaul, devices)
    time_start_up(longhaul, devices)
    return f"failed: {', '.join(failures)}" if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
