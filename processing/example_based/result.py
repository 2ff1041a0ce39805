"""The sharp picture, brought to agree with the measured image within its noise."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from flimfuse.core.images import FWHM_PER_SIGMA
from flimfuse.processing.example_based.preparation import foreground, noise_variance, smoothed

_LEAST_MARGIN = 0.2  # on the noise's variance, which is itself measured
_MARGIN_PX = 12  # over the image's side, that is three standard errors of the measurement
_UNSUITED = 0.03  # the unexplained share at which the examples' widths and background are given up
_WIDENING = 0.15  # σ, in blurs
_MOST_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class Sharpened:
    """A picture in which each input pixel is divided into k × k. All images are finite and float32.

    ``mean`` is in the input's units, without its background. ``std`` is how far the examples, the shifts and
    the input disagree about it. On the input's grid, ``reblurred`` is ``mean`` under a Gaussian of
    ``blur_fwhm_nm``, plus a smooth background. ``explained`` is the share of the input's variance about that
    background which the examples alone account for, and ``explainable`` is the share that is not noise.
    """

    mean: np.ndarray
    std: np.ndarray
    reblurred: np.ndarray
    explained: float
    explainable: float
    blur_fwhm_nm: float


def reconciled(
    image: np.ndarray, mean: np.ndarray, blur_px: float
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The examples' ``mean`` corrected, and then ``reblurred``, ``explained`` and ``explainable``.

    Richardson–Lucy steps on the picture and a smooth background stop once the residual is the noise
    (Morozov's discrepancy principle), so a picture that agrees already is kept. They cannot add light where
    there is none. So as far as the examples fail, they start from a wider picture that holds the background.
    """
    factor, variance = len(mean) // len(image), noise_variance(image)
    down, across = (_camera(side, factor, blur_px) for side in image.shape)

    def seen(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        blurred = down @ picture @ across.T
        return blurred, blurred + smoothed(image - blurred, 2 * blur_px)

    blurred, reblurred = seen(mean)
    total, noise = float(np.var(image - reblurred + blurred)), float(variance.mean())
    left, side = float(np.var(image - reblurred)), np.prod(np.subtract(image.shape, 4)) ** 0.5
    allowed = noise * (1 + max(_LEAST_MARGIN, _MARGIN_PX / float(side)))
    if (unsuited := min((left - allowed) / total / _UNSUITED, 1)) > 0:
        floor, pedestal = float(smoothed(image, blur_px / 3).min()), 3 * noise**0.5
        haze = (image - foreground(image, blur_px, variance) - floor).clip(0)
        wider = smoothed(mean, _WIDENING * blur_px * factor) + down.T @ (factor**2 * haze @ across)
        mean, haze = (1 - unsuited) * mean + unsuited * wider, (1 - unsuited) * haze + pedestal
        for _ in range(_MOST_ROUNDS):
            blurred, reblurred = seen(mean)
            if np.var(image - reblurred) < allowed:
                break
            ratio = (image - floor + pedestal).clip(0) / (blurred + haze)
            mean *= down.T @ (factor**2 * ratio @ across)
            haze *= smoothed(ratio, 2 * blur_px)
    return mean, seen(mean)[1], 1 - left / total, max(1 - noise / total, 0.0)


def _camera(side: int, factor: int, blur_px: float) -> sparse.csr_array:
    """The Gaussian blur along one axis, from the fine pixels to the camera's. The edges reflect."""
    sigma = blur_px * factor / FWHM_PER_SIGMA
    taps = np.arange(2 * (reach := int(3 * sigma)) + factor)
    weights = np.exp(-0.5 * ((taps - taps.mean()) / sigma) ** 2, dtype=np.float32)
    pixels = np.pad(np.arange(side * factor), reach, "symmetric")[factor * np.arange(side)[:, None] + taps]
    starts = len(taps) * np.arange(side + 1)
    return sparse.csr_array((np.tile(weights / weights.sum(), side), pixels.ravel(), starts))
