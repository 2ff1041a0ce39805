"""BigFUSE for the worker and for reprocessing: a shot's two exposures are the views."""

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.options.bigfuse import FuseOptions
from flimfuse.core.progress import Progress
from flimfuse.processing.bigfuse.seam import check_shapes, find_seam
from flimfuse.processing.sharpening import sharpening_method


def sharpen(
    exposures: np.ndarray, options: FuseOptions, calibrations: Calibrations, seed: int, progress: Progress
) -> Outcome:
    """The fused picture, in electrons if the camera is calibrated."""
    if len(exposures) != options.exposures:
        raise FlimfuseError(f"bigfuse needs two camera exposures in a shot, not {len(exposures)}.")
    if camera := calibrations.camera:
        exposures = camera.electrons(exposures)
    first, second = exposures.astype(np.float32, copy=False)
    check_shapes(first.shape, second.shape)
    seam = find_seam([(first, second)], (1, *first.shape), options, progress)
    return Outcome(dict(zip(options.images, seam.join(0, first, second), strict=True)))


METHOD = sharpening_method(FuseOptions, sharpen)
