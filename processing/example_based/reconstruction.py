"""Example-based super-resolution as a reconstruction."""

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.options.example_based import SharpenOptions
from flimfuse.core.progress import Progress
from flimfuse.processing.example_based.sharpen import sharpen_by_example
from flimfuse.processing.reconstruction import Reconstruction
from flimfuse.processing.sharpening import sharpening

_FILES = ("library_blurred", "library_sharp")


def _sharpen(
    exposures: np.ndarray, options: SharpenOptions, calibrations: Calibrations, seed: int, progress: Progress
) -> Outcome:
    """The mean of a shot's exposures, sharpened. It is in electrons if the camera is calibrated."""
    blurred, sharp = map(calibrations.files.get, _FILES)
    if (blurred is None) != (sharp is None):
        raise FlimfuseError(
            "A library needs both library_blurred and library_sharp (--library-blurred and --library-sharp)."
        )
    image = exposures.mean(axis=0, dtype=np.float64)
    if camera := calibrations.camera:
        image = camera.electrons(image)
    pairs = None if blurred is None or sharp is None else (blurred, sharp)
    result = sharpen_by_example(image, **options.model_dump(), library=pairs, seed=seed, progress=progress)
    return Outcome(
        dict(zip(options.images, (result.mean, result.std), strict=True)),
        {name: getattr(result, name) for name in ("explained", "explainable", "blur_fwhm_nm")},
    )


RECONSTRUCTION = Reconstruction(sharpening(_sharpen))
