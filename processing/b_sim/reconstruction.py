"""B-SIM as a reconstruction: a shot's exposures are the patterns."""

from collections.abc import Iterator

import numpy as np

from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.options.b_sim import IMAGES, SimOptions
from flimfuse.core.progress import Progress
from flimfuse.processing.b_sim.reconstruct import reconstruct_sim
from flimfuse.processing.reconstruction import Reconstruction
from flimfuse.processing.sharpening import sharpening
from flimfuse.storage.formats.volume import Volume


def _sharpen(
    exposures: np.ndarray, options: SimOptions, calibrations: Calibrations, seed: int, progress: Progress
) -> Outcome:
    """The images of a shot or a volume. Camera figures in the options overrule the calibration's."""
    settings = options.model_dump()
    for name in ("gain", "offset", "read_noise"):
        if settings[name] is None and calibrations.camera:
            settings[name] = getattr(calibrations.camera, name)
    patterns, psf = (calibrations.files.get(name) for name in ("patterns", "psf"))
    result = reconstruct_sim(exposures, patterns=patterns, psf=psf, seed=seed, progress=progress, **settings)
    images = zip(IMAGES, (result.mean, result.std, result.lower, result.upper), strict=True)
    return Outcome({name: image for name, image in images if image is not None}, result.quality)


def _volume(
    planes: Volume, options: SimOptions, calibrations: Calibrations, seed: int, progress: Progress
) -> Iterator[Outcome]:
    whole = _sharpen(np.stack(list(planes)), options, calibrations, seed, progress)
    for z in range(len(planes)):
        yield Outcome({name: image[z] for name, image in whole.images.items()}, whole.quality)


RECONSTRUCTION = Reconstruction(sharpening(_sharpen), _volume)
