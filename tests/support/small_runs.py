"""Runs of a few 8 × 8 cubes, which the real pipeline processes in milliseconds."""

import zipfile
from pathlib import Path

import numpy as np

import flimfuse
from flimfuse.core.decay import Response
from flimfuse.core.job import Calibrations
from flimfuse.core.recipe import Recipe
from flimfuse.registration.homography import aligned
from flimfuse.storage.run.records import Ended, Stream
from flimfuse.storage.run.writer import RunWriter

STREAMS = {
    "camera": Stream(shape=(16, 16), dtype="uint16"),
    "spad": Stream(shape=(8, 8, 32), dtype="uint16", bin_width_ns=12.5 / 32, period_ns=12.5),
}


def small_run(path, frames=2):
    """With the results 0-live by ``mle`` and 1-live by ``phasor``. Frame i is of a dye of 2 + i / 4 ns."""
    rng, times_ns = np.random.default_rng(0), np.arange(32) * 12.5 / 32
    irf = Response(np.array([0.2, 0.6, 0.2]), 0.01)
    with RunWriter.create(path, Calibrations(irf=irf), simulated=True, streams=STREAMS) as writer:
        writer.begin_results(Recipe(pool_frames=False), (aligned((16, 16), "square", (8, 8)),))
        for i in range(frames):
            cube = rng.poisson(100 * np.exp(-times_ns / (2 + i / 4)), (8, 8, 32)).astype(np.uint16)
            camera = rng.poisson(500, (16, 16)).astype(np.uint16)
            writer.add_frame({"camera": [camera], "spad": [cube]}, time_s=i / 10)
        writer.commit(Ended())
    flimfuse.process_run(path, "live")
    return flimfuse.process_run(path, "live", method="phasor")


def kept_run(path, format):
    """A run as the release of that format wrote it."""
    with zipfile.ZipFile(Path(__file__).parents[1] / "storage" / f"format-{format}.zip") as archive:
        archive.extractall(path)
    return flimfuse.open_run(path)
