"""The entry point: checks the input and runs a preset."""

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import check_seed, checked_image
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.sisifus.live import closed_form
from flimfuse.processing.sisifus.result import Upsampled
from flimfuse.processing.sisifus.samples import checked_samples

PRESETS = ("best", "live", "paper")
MAX_LEARNT_PIXELS = 2**24  # 4096 × 4096, for the presets that describe every pixel at once


def upsample(
    intensity: ArrayLike,
    lifetime: ArrayLike,
    lifetime_std: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    preset: str = "best",
    seed: int = 0,
    *,
    photons: ArrayLike | None = None,
    sensor: ArrayLike | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Upsampled:
    """Upsample sparse lifetime samples onto the grid of an intensity image, learning from these two alone.

    Without ``positions``, ``lifetime[i, j]`` sits on ``intensity[k*i, m*j]`` for whole factors k and m.
    Otherwise ``positions`` is ``(*lifetime.shape, 2)`` and holds each sample's (y, x) in intensity pixels.
    The samples may be any quantity, and the result has their units. ``lifetime_std`` and ``photons``
    set their weights; with neither, the noise is estimated from the samples' scatter. For samples pooled
    over frames, ``sensor`` holds the (y, x) of the sensor's own pixels, which set the field and the scales.

    A sample whose value or error is NaN is skipped, and NaN in the intensity means no guidance there.
    The result is finite throughout the sampled field, and NaN outside it.

    ``preset`` is ``"best"``, ``"live"`` (for streams) or ``"paper"`` (the published recipe).
    ``device`` is the torch device of ``best`` and ``paper``: by default CUDA, where there is one.
    """
    if preset not in PRESETS:
        raise FlimfuseError(f"There is no preset {preset!r}; choose from {', '.join(PRESETS)}.")
    check_seed(seed)
    image = checked_image(intensity, "intensity image")
    if preset != "live" and image.size > MAX_LEARNT_PIXELS:
        raise FlimfuseError(
            f"The intensity image has {image.size:,} pixels; the limit of the {preset} preset is "
            f"{MAX_LEARNT_PIXELS:,}. Crop it, or use the live preset."
        )
    samples = checked_samples(image.shape, lifetime, lifetime_std, positions, photons, sensor)
    if preset == "paper":
        from flimfuse.processing.sisifus.paper import upsample_paper

        return upsample_paper(image, samples, int(seed), device, progress)
    if preset == "best":
        from flimfuse.processing.sisifus.best import learnt

        images, held_out = learnt(image, samples, int(seed), device, progress)
    else:
        images, held_out, _ = closed_form(image, samples, int(seed))
        progress("Upsampling", 1.0)
    lifetime, std = samples.geometry.masked(images)
    return Upsampled(lifetime, std, *held_out.errors())


def warm_up(preset: str) -> None:
    """Compile or load everything that ``preset`` needs, so that its first frame is not slow."""
    rng = np.random.default_rng(0)
    upsample(rng.random((12, 12)), rng.random((4, 4)), np.full((4, 4), 0.1), preset=preset)
