"""Tracing cells. Run ``python benchmarks/cells.py [speed] [accuracy] [crowds]``; ``speed=100`` is shorter."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from common import print_table

import flimfuse
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.processing.analysis.cells.segmentation import WORKING_DIAMETER, find_cells
from flimfuse.processing.analysis.cells.size import cell_diameter
from flimfuse.processing.analysis.cells.tracking import Tracker
from flimfuse.registration.homography import aligned
from flimfuse.registration.layout import sample_positions
from flimfuse.storage.run.records import Ended, Frame, Shot, Stream
from flimfuse.storage.run.writer import RunWriter

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from cell_trials import culture_run, scores
from cultures import LONG_NS, SHORT_NS, camera, culture, share_kept

SHAPE, SENSOR, DRAWN = (768, 1024), (192, 128), 21


def long_run(path, frames):
    """Results alone, of 200 cells. ``DRAWN`` frames are played to and fro, as links to the same files."""
    rng, grid = np.random.default_rng(0), aligned(SHAPE, "flimera", SENSOR)
    y, x = np.moveaxis(sample_positions(grid).astype(int), -1, 0)
    streams = {
        "camera": Stream(shape=SHAPE, dtype="uint16"),
        "spad": Stream(shape=(*SENSOR, 8), dtype="uint16"),
    }
    with RunWriter.create(path, Calibrations(), simulated=True, streams=streams) as writer:
        results = writer.begin_results(Recipe(), (grid,))
        writer.commit(*(Frame(index=n, shots=(Shot(exposures={}),), time_s=n / 10) for n in range(frames)))
        for n, picture in enumerate(culture(DRAWN, SHAPE, 200, radius=20, dividing=0)):
            lifetime = LONG_NS + (SHORT_NS - LONG_NS) * picture.quenched + rng.normal(0, 0.02, SHAPE)
            photons = 1 + rng.poisson(10 * picture.light[y, x])
            error = lifetime[y, x] / np.sqrt(photons)
            sums = np.dstack([0 * y, 0 * x, photons, rng.normal(lifetime[y, x], error), error, 0 * error])
            images = {"intensity": camera(picture, rng), "lifetime": lifetime, "lifetime_std": lifetime / 30}
            writer.commit_result(n, Outcome({k: v.astype("f4") for k, v in images.items()}, {}, sums=sums))
        run = flimfuse.open_run(path)
        arrays = [run.result_array(results, name) for name in run.array_names(results)]
        for n in range(DRAWN, frames):
            for array in arrays:
                os.link(array.file(abs((n + DRAWN - 1) % (2 * DRAWN - 2) - DRAWN + 1)), array.file(n))
        record = run.outcome(run.frames[0], results)
        writer.commit(*(record.model_copy(update={"frame": n}) for n in range(DRAWN, frames)), Ended())
    return path


def speed(folder, frames=1000):
    """The whole command, with its start, figures and labels."""
    rows = []
    for length in (int(frames) // 5, int(frames)):
        run, peak = long_run(folder / f"{length}.ome.zarr", length), 0
        words = sys.executable, "-m", "flimfuse", "cells", run, "--out", folder / f"{length}.csv"
        start, process = time.perf_counter(), psutil.Popen(words, stdout=subprocess.PIPE, text=True)
        while process.poll() is None:
            peak, used = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.05)
        seconds, cells = time.perf_counter() - start, process.stdout.read().split()[1].rstrip(",")
        rows.append([length, cells, f"{seconds:.1f}", f"{used:.1f}", f"{peak / 1e6:.0f}"])
    print_table(["Frames", "Cells", "Seconds", "Processor seconds", "Peak memory (MB)"], rows)


def accuracy(folder):
    """25 cells and their daughters through 40 frames, drawn photon by photon."""
    rows = []
    for photons, seed in ((10, 21), (10, 22), (10, 23), (100, 24)):
        (place := folder / str(seed)).mkdir()
        pictures = list(culture(40, count=25, seed=seed))
        run = culture_run(place, pictures, photons, seed=seed)
        kept, effect, ratio, coverage = scores(pictures, flimfuse.trace_cells(run, place / "cells.csv"))
        rows.append([photons, f"{kept:.0%}", f"{effect:.2f}", f"{ratio:.2f}", f"{coverage:.0%}"])
    print_table(["Photons", "Keep one number", "Effect / truth", "Stated / real error", "Coverage"], rows)


def crowds(folder):
    """The share of cells that keep one number through 40 frames, by their cover and speed."""
    rows, speeds = [], (0.1, 0.25, 0.5)
    for cells in (10, 25, 45):
        shares = [[_kept(cells, pace, seed) for seed in (31, 32, 33)] for pace in speeds]
        rows.append([f"{cells * np.pi * 15**2 / 256**2:.0%}", *(f"{s:.0%}" for s in np.mean(shares, axis=1))])
    print_table(["Field covered", *(f"{pace} radii a frame" for pace in speeds)], rows)


def _kept(cells, pace, seed):
    pictures, rng = list(culture(40, count=cells, speed=pace, seed=seed)), np.random.default_rng(seed)
    images, labels = [camera(picture, rng).astype(np.float32) for picture in pictures], []
    diameter = cell_diameter(images[0])
    tracker = Tracker(min(diameter, WORKING_DIAMETER), count(1))
    for image in images:
        found = find_cells(image, diameter)
        own, tracks = tracker.follow(found.labels, found.light, mend=True)
        labels.append(
            np.take(
                [0, *(track.number for track in tracks)], replace(found, labels=own).enlarged(image.shape)
            )
        )
    return share_kept(pictures, labels)


if __name__ == "__main__":
    parts = {"speed": speed, "accuracy": accuracy, "crowds": crowds}
    for name, *arguments in (word.split("=") for word in sys.argv[1:] or parts):
        with tempfile.TemporaryDirectory(prefix="flimfuse-") as temporary:
            parts[name](Path(temporary), *arguments)
