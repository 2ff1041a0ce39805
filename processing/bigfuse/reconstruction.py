"""BigFUSE as a reconstruction: a shot's two exposures are the views."""

from collections.abc import Iterator

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.options.bigfuse import FuseOptions
from flimfuse.core.progress import Progress
from flimfuse.processing.bigfuse.lighting import SIDES
from flimfuse.processing.bigfuse.seam import check_shapes, find_seam
from flimfuse.processing.reconstruction import Reconstruction
from flimfuse.processing.sharpening import sharpening
from flimfuse.storage.formats.volume import Volume


def _volume(
    planes: Volume, options: FuseOptions, calibrations: Calibrations, seed: int, progress: Progress
) -> Iterator[Outcome]:
    """The planes are read once to find the seam, and again to join them, in electrons if calibrated."""

    def views() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for plane in planes:
            first, second = calibrations.camera.electrons(plane) if calibrations.camera else plane
            yield first, second

    check_shapes(shape := (len(planes), *planes.shape[2:]), shape)
    seam = find_seam(views(), shape, options, progress)
    for z, pair in enumerate(views()):
        progress("Joining", z / len(planes))
        images = dict(zip(options.images, seam.join(z, *pair)[:2], strict=True))
        yield Outcome(images, {"lit_from": SIDES.index(seam.lit_from)})


def _sharpen(
    exposures: np.ndarray, options: FuseOptions, calibrations: Calibrations, seed: int, progress: Progress
) -> Outcome:
    if len(exposures) != options.exposures:
        raise FlimfuseError(f"bigfuse needs two camera exposures in a shot, not {len(exposures)}.")
    views = exposures[None].astype(np.float32, copy=False)
    plane = Volume(views.shape, views.dtype, views.__iter__)
    return next(_volume(plane, options, calibrations, seed, progress))


RECONSTRUCTION = Reconstruction(sharpening(_sharpen), _volume)
