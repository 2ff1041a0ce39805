"""From raw camera values to structure on a dark ground, with its noise."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import checked_image, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.images import FWHM_PER_SIGMA

LEAST_SIDE_PX = 12
_DIFFERENCE = np.array([1, -4, 6, -4, 1], np.float32) / np.float32(np.sqrt(70))
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_BACKGROUND_BLURS = 6  # whatever is wider than this is background
_LEAST_BLUR_PX = 2.0  # binning keeps the blur at least this wide


def normalised(values: ArrayLike, name: str) -> tuple[np.ndarray, float, float]:
    """A usable image without hot pixels, scaled to run from 0 to 1, with its lowest value and its range."""
    image = checked_image(values, name)
    if unknown := int(np.isnan(image).sum()):
        raise FlimfuseError(f"The {name} has {unknown:,} NaN or infinite pixels; crop or fill them first.")
    if min(image.shape) < LEAST_SIDE_PX:
        raise FlimfuseError(f"The {name} is {shape_text(image.shape)}; each side needs {LEAST_SIDE_PX}.")
    image = _without_spikes(image)
    low, span = float(image.min()), float(np.ptp(image))
    if not span:
        raise FlimfuseError(f"The {name} is blank: its pixels are all {low:g}.")
    return (image - low) / span, low, span


def smoothed(image: np.ndarray, sigma: float) -> np.ndarray:
    """``image`` under a Gaussian of ``sigma`` pixels, with edges that reflect."""
    return cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)


def binning_for(blur_px: float) -> int:
    """How many pixels along each side can be pooled without losing detail."""
    return max(int(blur_px / _LEAST_BLUR_PX), 1)


def binned(image: np.ndarray, binning: int) -> np.ndarray:
    """The means of square blocks. The last ones are completed by reflection."""
    whole = np.pad(image, [(0, -side % binning) for side in image.shape], "symmetric")
    return resized(whole, (whole.shape[0] // binning, whole.shape[1] // binning))


def resized(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same field on another grid: by area where that is coarser, and otherwise bicubic."""
    how = cv2.INTER_AREA if shape[0] < len(image) else cv2.INTER_CUBIC
    return cv2.resize(image, shape[::-1], interpolation=how)


def noise_variance(image: np.ndarray) -> np.ndarray:
    """Each pixel's noise variance, from the fourth differences along both axes around it.

    Light that has passed through a lens has next to nothing at those frequencies.
    """
    rough = cv2.sepFilter2D(image, -1, _DIFFERENCE, _DIFFERENCE)[2:-2, 2:-2]
    floor = (1e-4 * np.ptp(image)) ** 2
    return np.pad(smoothed(rough**2, 5), 2, "edge") + floor


def _without_spikes(image: np.ndarray) -> np.ndarray:
    """``image`` with its hot and dead pixels replaced by the median around them.

    They lie beyond their eight neighbours by far more than those differ, which no blurred spot does.
    """
    top, bottom = cv2.dilate(image, _NEIGHBOURS), cv2.erode(image, _NEIGHBOURS)
    spikes = np.maximum(image - top, bottom - image) > 2 * (top - bottom)
    return np.where(spikes, cv2.medianBlur(image, 3), image)


def foreground(image: np.ndarray, blur_px: float, variance: np.ndarray | None = None) -> np.ndarray:
    """``image`` less its smooth lower envelope, which is corrected for how far noise pulls it down."""
    found = image - _envelope(image, blur_px)
    if variance is None:
        return found
    noise = np.random.default_rng(0).standard_normal((128, 128), np.float32)
    return found + _envelope(noise, blur_px).mean() * np.sqrt(smoothed(variance, 3 * blur_px))


def signal_to_noise(structure: np.ndarray, variance: np.ndarray, blur_px: float) -> float:
    """The typical ratio where there is structure, for the mean over a square one blur wide."""
    ratio = blur_px * smoothed(structure, blur_px / FWHM_PER_SIGMA) / np.sqrt(variance)
    lit = ratio[ratio > max(2, 0.1 * np.quantile(ratio, 0.995))]
    return float(np.median(lit)) if lit.size else 2.0


def _envelope(image: np.ndarray, blur_px: float) -> np.ndarray:
    side = 2 * round(_BACKGROUND_BLURS * blur_px / 2) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return smoothed(cv2.morphologyEx(smoothed(image, blur_px / 3), cv2.MORPH_OPEN, disc), side / 3)
