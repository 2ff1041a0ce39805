"""Reconstructing files from one detector alone: the camera's exposures, or a cube with no camera."""

from pathlib import Path

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.job import Calibrations, FittedMap, Job, Outcome, Pair
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import Recipe
from flimfuse.processing.pipeline import reconstruct
from flimfuse.registration.homography import no_picture, own_grid
from flimfuse.storage.run.pyramids import add_pyramids
from flimfuse.storage.run.whole_runs import Raw, store_run


def reconstruct_file(
    out: Path,
    raw: Raw,
    recipe: Recipe,
    calibrations: Calibrations,
    sources: dict[str, object],
    factor: int,
    pixel_um: float | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Make the result, and store it as a run of one frame.

    Its grid divides each of the detector's pixels, which are ``pixel_um`` wide, into ``factor`` × ``factor``.
    """
    if raw.spad is None:
        assert raw.camera is not None
        grid = own_grid(raw.camera.shape[1:], factor, pixel_um)
        job = Job([], grid, calibrations, (raw.camera,))
    else:
        shape = raw.spad.counts.shape if isinstance(raw.spad, Cube) else np.shape(raw.spad[0])
        grid = own_grid(shape, factor, pixel_um)
        job = Job(
            [Pair(no_picture(grid), raw.spad if isinstance(raw.spad, Cube) else FittedMap(*raw.spad))],
            grid,
            calibrations,
        )
    outcome = reconstruct(job, recipe, progress)
    store_run(out, [(raw, outcome)], grid, calibrations, recipe, sources)
    add_pyramids(out, progress)
    return outcome
