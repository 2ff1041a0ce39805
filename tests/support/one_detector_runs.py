"""Small runs from one detector alone, with made-up results under methods that have a caveat."""

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.registration.homography import own_grid
from flimfuse.runs.raw import Raw
from flimfuse.storage.run.records import Ended
from flimfuse.storage.run.writer import RunWriter

RAMP = np.tile(np.arange(100, 164, dtype=np.float32), (48, 1))


def camera_run(path):
    images = {"intensity": RAMP, "intensity_std": RAMP / 10}
    return _stored(
        path, Raw(camera=RAMP[None, ::4, ::4].astype(np.uint16)), images, "example-based", pixel_nm=100
    )


def spad_run(path):
    decay = 60 * np.exp(-((np.arange(50) - 6) % 50) * 0.25 / 2.0)
    cube = Cube(np.random.default_rng(0).poisson(decay, (12, 16, 50)).astype(np.uint16), 0.25, 12.5)
    images = {"intensity": RAMP, "lifetime": 0 * RAMP + 2, "lifetime_std": 0 * RAMP + 0.1}
    return _stored(path, Raw(spad=cube), images, "sri-net")


def _stored(path, raw, images, reconstruction, **options):
    frames, recipe = [(raw, Outcome(images))] * 2, Recipe(reconstruction=reconstruction, options=options)
    store_run(path, frames, own_grid((12, 16), 4, 2.0), recipe)
    return path


def store_run(path, frames, grid, recipe):
    """A run of (raw, outcome) frames, whose results are taken as they are."""
    frames = list(frames)
    with RunWriter.create(path, Calibrations(), simulated=False, streams=frames[0][0].streams()) as writer:
        writer.begin_results(recipe, (grid,), images=tuple(frames[0][1].images))
        for index, (raw, outcome) in enumerate(frames):
            writer.add_frame(raw.exposures(), raw.shot(), step={} if raw.spad else {"z": index})
            writer.commit_result(index, outcome)
        writer.commit(Ended())
