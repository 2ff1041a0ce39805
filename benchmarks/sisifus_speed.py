"""Time and memory of the SiSIFUS presets, beside plain interpolation and the paper's training schedule.

Usage: python benchmarks/sisifus_speed.py [live] [best] [paper] [scaling]
"""

import os
import sys
import threading
import time
from functools import partial

import numpy as np
import psutil
from common import DATA, print_table, times_ms
from sisifus_scenes import make_case

from flimfuse.core.threads import tune_for_streaming
from flimfuse.processing.sisifus import interpolate, upsample, warm_up

FULL = (768, 1024)


def measured(work):
    """Seconds that ``work()`` takes, and the whole process's peak memory in GB meanwhile."""
    process, done, seen = psutil.Process(), threading.Event(), []

    def watch():
        while not done.wait(0.02):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return time.perf_counter() - start, max(seen, default=0) / 1e9


def flimera_pair(preset, shape):
    case = make_case("membranes", None, 300, shape=shape)
    image = case.intensity.astype(np.float32)
    return case, lambda: upsample(image, case.lifetime, case.std, case.positions, preset)


def live():
    """As a worker runs it, on one frame's samples and on those that a moving specimen leaves in a stream."""
    tune_for_streaming()
    case, work = flimera_pair("live", FULL)
    rng, image = np.random.default_rng(0), case.intensity.astype(np.float32)
    points = 3 * np.argwhere(np.ones(np.floor_divide(FULL, 3)))
    points = (points + rng.uniform(0, 2, points.shape)).astype(np.float32)
    photons, truth = rng.integers(10, 300, len(points)), case.truth[tuple(points.astype(int).T)]
    pooled = np.float32([truth * rng.gamma(photons) / photons, truth / np.sqrt(photons)])
    methods = {
        f"`live`, {case.lifetime.size:,} samples": work,
        f"`live`, {len(points):,} pooled": lambda: upsample(
            image, *pooled, points, "live", sensor=case.positions
        ),
        "`interpolate`": lambda: interpolate(case.lifetime, FULL, case.positions),
    }
    rows = []
    for name, method in methods.items():
        method()
        before, times = time.process_time(), times_ms(method, 100, 0)
        used = 1000 * (time.process_time() - before) / len(times)
        rows.append([name, *(f"{ms:.1f}" for ms in (np.median(times), np.percentile(times, 99), used))])
    print_table(["Full-size pair", "Median (ms)", "99th percentile (ms)", "Processor (ms)"], rows)


def scaling():
    warm_up("best")
    rows = []
    for shape in (FULL, (2432, 3232)):
        seconds, peak = measured(flimera_pair("best", shape)[1])
        rows.append([f"{shape[0]}×{shape[1]}", f"{seconds:.1f}", f"{peak:.2f}"])
    print_table(["`best`, FLIMera layout", "Seconds", "Peak memory (GB)"], rows)


def on_convallaria(preset):
    data = np.load(DATA / "sisifus" / "convallaria.npz")
    intensity, samples = data["intensity"], data["reference"][::8, ::8]
    warm_up(preset)
    seconds, _ = measured(lambda: upsample(intensity, samples, preset=preset))
    plain = plain_training_seconds(intensity, samples)
    rows = [[f"`{preset}`", f"{seconds:.1f}", f"{plain / seconds:.0f}"], ["One training", f"{plain:.0f}", 1]]
    print_table(["Convallaria", "Seconds", "Times faster"], rows)


def plain_training_seconds(intensity, samples, batches=200):
    """The paper's 150 epochs in plain torch on all cores, extrapolated from batches of random patches."""
    import torch
    from torch import nn

    from flimfuse.processing.sisifus.paper_network import Trainer

    pixels = 8 * np.argwhere(np.isfinite(samples))
    patches = 8 * len(Trainer(intensity, pixels, samples.ravel(), True, torch.device("cpu")).labels)
    layers = [nn.Conv2d(2, 32, 3), nn.Conv2d(32, 32, 3), nn.Conv2d(32, 32, 3)]
    layers += [nn.Sequential(nn.Flatten(), nn.Linear(32 * 49, 32)), nn.Linear(32, 32)]
    network = nn.Sequential(
        *(part for layer in layers for part in (layer, nn.LeakyReLU(0.3))), nn.Linear(32, 1)
    )
    optimiser = torch.optim.Adam(network.parameters(), 3e-4)
    inputs, labels = torch.rand(100, 2, 13, 13), torch.rand(100, 1)

    def step():
        optimiser.zero_grad()
        nn.functional.l1_loss(network(inputs), labels).backward()
        optimiser.step()

    return np.median(times_ms(step, batches, 10)) / 1000 * 150 * patches / 100


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores\n")
    parts = {name: partial(on_convallaria, name) for name in ("best", "paper")}
    parts = {"live": live, **parts, "scaling": scaling}
    for name in sys.argv[1:] or parts:
        parts[name]()
