"""Reconstructions of the camera's picture. Where there are lifetimes too, it then guides SiSIFUS."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flimfuse.core.job import Calibrations, Job, Outcome
from flimfuse.core.progress import Progress
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import upsample_job
from flimfuse.processing.reconstruction import Options
from flimfuse.registration.homography import register, under_finer_camera


def sharpening(
    sharpen: Callable[[np.ndarray, Options, Calibrations, int, Progress], Outcome],
) -> Callable[[Job, Recipe, Options, Progress], Outcome]:
    """A frame's reconstruction from ``sharpen(exposures, options, calibrations, seed, progress)``.

    That takes one shot's raw (exposure, y, x). It gives the float32 images that ``options.images`` names,
    ``intensity`` first, in which each camera pixel is divided into k × k.
    """

    def reconstruct(job: Job, recipe: Recipe, chosen: Options, progress: Progress) -> Outcome:
        sharp = [sharpen(shot, chosen, job.calibrations, recipe.seed, progress) for shot in job.exposures]
        if not job.pairs:
            return sharp[0]
        pictures = [shot.images["intensity"] for shot in sharp]
        registration = under_finer_camera(job.registration, len(pictures[0]) // job.exposures[0].shape[1])
        guided = upsample_job(
            job, recipe, progress, [register(picture, registration) for picture in pictures]
        )
        return replace(guided, quality=guided.quality | sharp[0].quality)

    return reconstruct
