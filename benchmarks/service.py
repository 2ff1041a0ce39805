"""The whole service on full-size pairs, beside another installation.

python benchmarks/service.py [--seconds 60] [--fps 30] [--parts live backlog double] [--beside PYTHON]

live      `flimfuse acquire` for so many seconds, each of which writes up to 0.5 GB at 30 pairs a second
backlog   240 such pairs are recorded while the worker is held, and are then worked off
double    the same for 80 double scans
"""

import argparse
import json
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import print_table

try:
    from flimfuse.rig.demo import simulated_service
except ImportError:  # version 820a1ab
    from flimfuse.demo import simulated_service


def watched(client, wanted):
    """The latest run's status, from now until it is as ``wanted``."""
    seen = [client.status().runs[-1]]
    while not wanted(seen[-1]):
        time.sleep(0.1)
        seen.append(client.status().runs[-1])
    if seen[-1].error or seen[-1].failed:
        sys.exit(seen[-1].error or seen[-1].problem)
    return seen


def used_ms(processes):
    return np.array([1000 * sum(process.cpu_times()[:2]) for process in processes])


def live(client, processes, frames):
    words = ["acquire", "--frames", str(frames), "--connect", client.address]
    earlier, before = client.status().runs[-1].path, used_ms(processes)
    with subprocess.Popen([sys.executable, "-m", "flimfuse", *words], stdout=subprocess.DEVNULL) as acquiring:
        watched(client, lambda run: acquiring.poll() or run.path != earlier)
        *during, run = watched(client, lambda run: run.state != "recording")
        ended = time.perf_counter()
    returned_s = np.nan if acquiring.returncode else time.perf_counter() - ended
    ages = [status.result_age_s for status in during if status.result_age_s] or [np.nan]
    daemon_ms, worker_ms = (used_ms(processes) - before) / client.status().runs[-1].processed
    return {
        "Recorded a second": run.stored / run.recording_s,
        "Processed a second": run.processed / run.recording_s,
        "Dropped": run.dropped,
        "Waiting at the end": run.backlog,
        "Newest result's age (ms), median": 1000 * np.median(ages),
        "Newest result's age (ms), 95th percentile": 1000 * np.percentile(ages, 95),
        "`acquire` returns after (s)": returned_s,
        "Daemon, for a live pair (ms)": daemon_ms,
        "Worker, for a live pair (ms)": worker_ms,
    }


def backlog(client, processes, frames=240, kind="pair", **plan):
    processes[1].suspend()
    before = used_ms(processes)
    client.acquire(frames, **plan)
    watched(client, lambda run: run.state != "recording")
    processes[1].resume()
    recorded, start = used_ms(processes), time.perf_counter()
    run = watched(client, lambda run: run.state == "closed")[-1]
    daemon_ms, worker_ms = (used_ms(processes) - recorded) / run.processed
    return {
        f"Daemon, to record a {kind} (ms)": (recorded - before)[0] / run.stored,
        f"Daemon, to read, send and store a {kind} (ms)": daemon_ms,
        f"Worker, for a {kind} (ms)": worker_ms,
        f"Backlog, {kind}s a second": run.processed / (time.perf_counter() - start),
    }


def measured(seconds, fps, parts):
    with (
        tempfile.TemporaryDirectory() as folder,
        simulated_service(Path(folder), fps, size="full", pool=4, readout_hz=2500 * fps) as (
            client,
            children,
        ),
    ):
        processes, figures = [psutil.Process(child.process.pid) for child in children], {}
        steps = {
            "live": lambda: live(client, processes, round(seconds * fps)),
            "backlog": lambda: backlog(client, processes),
            "double": lambda: backlog(client, processes, 80, "double scan", double_scan=True),
        }
        client.wait(client.acquire(8, double_scan="double" in parts))  # which draws the shifted pairs
        for part in parts:
            figures |= steps[part]()
            shutil.rmtree(client.stop().runs[-1].path)  # that lets go of a backlog
    return figures


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    named = [line.partition(": ")[2] for line in lines if line.startswith(("model name", "cpu family"))]
    return f"{named[1]} (family {named[0]})" if len(named) > 1 else platform.processor()


def main(seconds, fps, parts, beside, alone):
    if alone:
        return print(json.dumps(measured(seconds, fps, parts)))
    pythons = [sys.executable, *([beside] if beside else [])]
    words = [__file__, "--alone", "--seconds", str(seconds), "--fps", str(fps), "--parts", *parts]
    found = [json.loads(subprocess.check_output([python, *words])) for python in pythons]
    rows = [[name, *(f"{figures[name]:.1f}" for figures in found)] for name in found[0]]
    return print_table([f"{psutil.cpu_count()} cores of {processor()}", *pythons], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    every = ["backlog", "double", "live"]  # deleting the long run keeps a drive busy for a while
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--parts", nargs="+", choices=every, default=every)
    parser.add_argument("--beside", help="another installation's Python")
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    main(**vars(parser.parse_args()))
