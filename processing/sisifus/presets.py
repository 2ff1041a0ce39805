"""The entry point: checks the input and runs a preset."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import check_seed, checked_image, real_array
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.lifetime_maps import lifetimes_ns, zeros_stand_apart
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.sisifus.live import upsample_live
from flimfuse.processing.sisifus.samples import checked_samples

PRESETS = ("best", "live", "paper")
MAX_LEARNT_PIXELS = 2**24  # 4096 × 4096, for the presets that describe every pixel at once


@dataclass(frozen=True, eq=False)
class Upsampled:
    """A lifetime image on the intensity grid, in the units of the samples.

    The images are float32, and NaN outside the sampled field. ``held_out_error`` is the precision-weighted
    rms error with which a sample is predicted from the others, noise included, and ``interpolation_error``
    is the same for the mean of its neighbours. ``paper`` gives NaN for all but the lifetime.
    """

    lifetime: np.ndarray
    lifetime_std: np.ndarray
    held_out_error: float = np.nan
    interpolation_error: float = np.nan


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
    shared_std: float = 0.0,
    keep_zeros: bool = False,
    device: str | None = None,
    progress: Progress = silent,
) -> Upsampled:
    """Upsample sparse lifetime samples onto the grid of an intensity image, learning from these two alone.

    Without ``positions``, ``lifetime[i, j]`` sits on ``intensity[k*i, m*j]`` for whole factors k and m.
    Otherwise ``positions`` is ``(*lifetime.shape, 2)`` and holds each sample's (y, x) in intensity pixels.
    For photon sums pooled over frames, ``sensor`` holds those of the sensor's pixels, which set the field.
    The samples may be any quantity, and the result has their units. ``lifetime_std`` and ``photons``
    set their weights; with neither, the noise is estimated from the samples' scatter. An error that
    they all share, ``shared_std``, is added to the result's.

    A sample whose value or error is NaN is skipped, as are exact zeros that stand apart from the rest,
    unless ``keep_zeros``. NaN in the intensity means no guidance there.

    ``preset`` is ``"best"``, ``"live"`` (for streams) or ``"paper"`` (the published recipe).
    ``device`` is the torch device of ``best`` and ``paper``: by default CUDA, where there is one.
    """
    if preset not in PRESETS:
        raise FlimfuseError(f"There is no preset {preset!r}; choose from {', '.join(PRESETS)}.")
    check_seed(seed)
    image, values = checked_image(intensity, "intensity image"), real_array(lifetime, "lifetime map")
    if preset != "live" and image.size > MAX_LEARNT_PIXELS:
        raise FlimfuseError(
            f"The intensity image has {image.size:,} pixels; the limit of the {preset} preset is "
            f"{MAX_LEARNT_PIXELS:,}. Crop it, or use the live preset."
        )
    if not keep_zeros and zeros_stand_apart(values):
        values = np.where(values == 0, np.nan, values)
    samples = checked_samples(image.shape, values, lifetime_std, positions, photons, sensor)
    samples = replace(samples, shared_std=shared_std)
    if preset == "paper":
        from flimfuse.processing.sisifus.paper import upsample_paper

        lifetimes_ns(samples.measured)  # its weights are for nanoseconds
        found = samples.geometry.masked(upsample_paper(image, samples, int(seed), device, progress))
        return Upsampled(found, np.full_like(found, np.nan))
    images, held_out, _ = live = upsample_live(image, samples)
    if preset == "best":
        from flimfuse.processing.sisifus.best import upsample_best

        images, held_out = upsample_best(image, live, int(seed), device, progress)
    progress("Retrieval", 1.0)
    found, std = samples.geometry.masked(images)
    return Upsampled(found, std, *held_out.errors())


def warm_up(preset: str = "live") -> None:
    """Compile or load everything that ``preset`` needs, so that its first frame is not slow."""
    spiked = np.random.default_rng(0).random((6, 6)) + 50 * (np.arange(36) == 14).reshape(6, 6)
    upsample(np.ones((12, 12)), spiked, np.full((6, 6), 0.01), preset=preset)
