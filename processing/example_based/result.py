"""The sharp picture, and how well it explains the input."""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.example_based.preparation import smoothed


@dataclass(frozen=True, eq=False)
class Sharpened:
    """A picture in which each input pixel is divided into k × k. All images are finite and float32.

    ``mean`` is in the input's units, without its background, and ``std`` is how far the examples and the
    shifts disagree about it. On the input's grid, ``reblurred`` is ``mean`` under a Gaussian of
    ``blur_fwhm_nm``, plus a smooth background. ``explained`` is the share of the input's variance about
    that background which it accounts for, and ``explainable`` is the share that is not noise.
    """

    mean: np.ndarray
    std: np.ndarray
    reblurred: np.ndarray
    explained: float
    explainable: float
    blur_fwhm_nm: float


def explanation(
    image: np.ndarray, seen: np.ndarray, variance: np.ndarray, blur_px: float
) -> tuple[np.ndarray, float, float]:
    """``reblurred``, ``explained`` and ``explainable``, given the result as ``seen`` by the camera.

    With b the remainder image − seen, smoothed by a Gaussian whose σ is twice the blur's FWHM,
    explained = 1 − var(image − seen − b) / var(image − b).
    """
    background = smoothed(image - seen, 2 * blur_px)
    total = float(np.var(image - background, dtype=np.float64))
    left = float(np.var(image - background - seen, dtype=np.float64))
    return seen + background, 1 - left / total, max(1 - float(variance.mean()) / total, 0.0)
