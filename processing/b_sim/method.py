"""B-SIM as a reconstruction of one shot, whose exposures are the patterns."""

from typing import Self

import numpy as np
from pydantic import model_validator

from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.options.b_sim import IMAGES, SimOptions
from flimfuse.core.progress import Progress
from flimfuse.processing.sharpening import sharpening_method


class ShotOptions(SimOptions):
    """The options for one plane."""

    @model_validator(mode="after")
    def _one_plane(self) -> Self:
        if self.z_step_nm:
            raise ValueError(
                "the planes of a volume (z_step_nm) cannot be reconstructed one at a time; "
                "run `flimfuse sim` on the whole stack"
            )
        return self


def sharpen(
    exposures: np.ndarray, options: SimOptions, calibrations: Calibrations, seed: int, progress: Progress
) -> Outcome:
    """The images of a shot or a volume. Camera figures in the options overrule the calibration's."""
    from flimfuse.processing.b_sim.reconstruct import reconstruct_sim

    settings = options.model_dump()
    for name in ("gain", "offset", "read_noise"):
        if settings[name] is None and calibrations.camera:
            settings[name] = getattr(calibrations.camera, name)
    patterns, psf = (calibrations.files.get(name) for name in ("patterns", "psf"))
    result = reconstruct_sim(exposures, patterns=patterns, psf=psf, seed=seed, progress=progress, **settings)
    images = zip(IMAGES, (result.mean, result.std, result.lower, result.upper), strict=True)
    return Outcome({name: image for name, image in images if image is not None}, result.quality)


METHOD = sharpening_method(ShotOptions, sharpen, files=("patterns", "psf"))
