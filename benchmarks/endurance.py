"""Long runs and sudden deaths, with real processes.

python benchmarks/endurance.py frames [50000] [80]    time and memory by tenths of a run, at so many a second
python benchmarks/endurance.py kills [200]            the daemon, the worker or `process`, killed at random
python benchmarks/endurance.py stalled [900]          full-size frames at 30 a second, with a hung worker
"""

import multiprocessing
import os
import shutil
import socket
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from common import print_table

import flimfuse
from flimfuse.cli import main
from flimfuse.rig.bench import POOL, READOUT_HZ
from flimfuse.rig.children import service
from flimfuse.rig.demo import simulated_service

FILES = 3
PRELOADED = [
    "flimfuse.acquisition.daemon",
    "flimfuse.rig.wiring",
    "flimfuse.processing.runtime.worker",
    "flimfuse.runs.batch",
]


def make_rig(folder, port="*"):
    """A rig that replays a few pairs of 64×64 and 16×16×64. Returns its file and the pairs."""
    rng, pairs = np.random.default_rng(0), []
    for n in range(FILES):
        decay = 250 * np.exp(-((np.arange(64) - 6) % 64) / rng.uniform(8, 14, (16, 16, 1)))
        pairs.append((rng.poisson(300, (64, 64)).astype(np.uint16), rng.poisson(decay).astype(np.uint16)))
        for name, array in zip("cs", pairs[-1], strict=True):
            np.save(folder / f"{name}{n}.npy", array)
    images, cubes = ([f"{name}{n}.npy" for n in range(FILES)] for name in "cs")
    lines = [
        f"daemon.address = 'tcp://127.0.0.1:{port}'",
        "laser.rate_mhz = 80",
        "registration.aligned = true",
        f"camera = {{driver = 'replay', files = {images}}}",
        "spad.driver = 'replay'",
        "spad.layout = 'square'",
        f"spad.options = {{bin_width_ns = {12.5 / 64}, axes = 'yxh', files = {cubes}}}",
    ]
    (folder / "rig.toml").write_text("\n".join(lines))
    return folder / "rig.toml", pairs


def frames(folder, count=50_000, fps=80):
    marks = []
    with service(make_rig(folder)[0]) as (client, children):
        processes = [psutil.Process(child.process.pid) for child in children]

        def watch(status):
            if status.processed >= len(marks) * count / 10:
                used = [(sum(p.cpu_times()[:2]), p.memory_info().rss / 1e6) for p in processes]
                marks.append([status.processed, *np.ravel(used)])

        run = client.wait(client.acquire(count, fps=fps), watch=watch)
    rows = [
        [done, *(f"{value:.1f}" for n in (1, 3) for value in (1000 * step[n] / step[0], mark[n + 1]))]
        for (done, *_), mark, step in zip(marks[1:], marks[1:], np.diff(marks, axis=0), strict=True)
    ]
    print_table(["Frames", "Daemon (ms a frame)", "Daemon (MB)", "Worker (ms a frame)", "Worker (MB)"], rows)
    print(f"{run.stored} stored, {run.dropped} dropped, {run.processed} processed")


def stalled(folder, count=900):
    with simulated_service(folder, 30.0, size="full", pool=POOL, readout_hz=READOUT_HZ) as (client, children):
        daemon, worker = (psutil.Process(child.process.pid) for child in children)
        run, peak = client.acquire(count), 0
        time.sleep(2)
        worker.suspend()
        while (run := client.status().runs[-1]).state == "recording":
            peak = max(peak, daemon.memory_info().rss)
            time.sleep(0.1)
    print_table(["Stored", "Dropped", "Daemon (MB)"], [[run.stored, run.dropped, round(peak / 1e6)]])


def command(*arguments):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.dup2(2, 1)
    sys.argv[1:] = map(str, arguments)
    main()


def kills(folder, count=200):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (rig, pairs), address = make_rig(folder, port), f"tcp://127.0.0.1:{port}"
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload(PRELOADED)
    client, rng, running = flimfuse.Client(address), np.random.default_rng(0), {}
    commands = {"daemon": ("--config", rig, "--no-viewer"), "worker": ("--connect", address)}
    totals, victims = Counter(), Counter()

    def start(name, *arguments):
        running[name] = context.Process(target=command, args=(name, *arguments), daemon=True)
        running[name].start()

    def kill(name, after_s):
        time.sleep(rng.uniform(0, after_s))
        seen = client.status().runs[-1] if "daemon" in running else None
        running[name].kill()
        running.pop(name).join()
        victims[name] += 1
        return seen

    while victims.total() < count:
        for name in commands.keys() - running.keys():
            start(name, *commands[name])
        while not _workers(client):
            time.sleep(0.05)
        path = Path(client.acquire(fps=100).path)
        if rng.random() < 0.25:
            kill("worker", 0.3)
        seen = kill("daemon", 0.4)
        committed = flimfuse.verify_run(path)
        if rng.random() < 0.3 and victims.total() < count:
            size = (path / "records/journal.jsonl").stat().st_size
            start("process", path, "--preset", "live")
            while running["process"].is_alive() and (path / "records/journal.jsonl").stat().st_size == size:
                time.sleep(0.002)
            kill("process", 0.3)
        run = flimfuse.process_run(path, "live")
        after = flimfuse.verify_run(path)
        counters = [run.exposures["spad"][f.shots[0].exposures["spad"][0]].counter for f in run.frames]
        totals["Frames committed"] += after.stored
        totals["Lost"] += max(seen.stored - after.stored, 0) + max(seen.processed - committed.processed, 0)
        totals["Corrupt"] += committed.corrupt + after.corrupt
        totals["Unlike their source"] += sum(
            not all(map(np.array_equal, (frame.camera, frame.cube.counts), pairs[counter % FILES]))
            for frame, counter in zip(run, counters, strict=True)
        )
        totals["Left without a result"] += after.stored - after.processed
        shutil.rmtree(path)
    for process in running.values():
        process.kill()
    print_table(["Kills", *totals], [[dict(victims), *totals.values()]])


def _workers(client):
    try:
        return client.status().workers
    except flimfuse.FlimfuseError:  # the daemon is still starting
        return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"frames": frames, "kills": kills, "stalled": stalled}
        parts[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
