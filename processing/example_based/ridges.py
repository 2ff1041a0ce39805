"""How wide the filaments look in the image."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.example_based.options import BLUR_RANGE_PX, Options
from flimfuse.processing.example_based.preparation import (
    LEAST_SIDE_PX,
    binned,
    binning_for,
    noise_variance,
    smoothed,
)
from flimfuse.processing.sisifus.compute import scattered
from flimfuse.simulators.filaments import FWHM_PER_SIGMA

_BLUR_DOUBT = 1.5  # a stated blur may be too narrow by this factor
_TRIED = 1500  # places at which a ridge is fitted
_LEAST_PLACES = 10
_LEAST_MATCH = 0.8
_WIDTHS = 1.04 ** np.arange(-10, 11)


def blur_and_filament(image: np.ndarray, options: Options) -> tuple[float, float]:
    """The FWHM in pixels of the blur and of the filaments, whose squares add to that of the image's ridges.

    The blur is taken from the ridges. If it would be far wider than stated, the filaments are thick instead.
    """
    filament = options.filament_fwhm_nm / options.pixel_nm
    stated = options.blur_fwhm_nm and options.blur_fwhm_nm / options.pixel_nm
    width = ridge_width(image, guess_px=stated)
    if width is not None and width > 1.2 * filament:
        blur = min(math.sqrt(width**2 - filament**2), _BLUR_DOUBT * stated if stated else math.inf)
        return blur, math.sqrt(width**2 - blur**2)
    if stated:
        return stated, filament
    raise FlimfuseError(
        "The blur cannot be measured: too few filaments stand out from the noise, or they look no wider than "
        "filament_fwhm_nm. Check pixel_nm, and give blur_fwhm_nm (--blur-fwhm-nm)."
    )


def ridge_width(image: np.ndarray, *, guess_px: float | None = None) -> float | None:
    """The FWHM in pixels of single, straight stretches of filament, or None if too few stand out.

    Around points on ridges, a·exp(−4 ln 2·d²/w²) plus a plane is fitted, with d the distance from a line.
    The result is the median w of the best fits, which leaves out crossings and bundles. Without
    ``guess_px``, the search starts from the narrowest scale at which ridges are found.

    >>> across = np.arange(40.0) - 20.3 + 0.2 * np.arange(40)[:, None]
    >>> round(ridge_width(np.float32(2 ** -((across / 1.53) ** 2))), 1)
    3.0
    """
    for start in [guess_px] if guess_px else [2.0, 3.0, 4.5, 7.0, 10.0, 15.0]:
        width = _fitted(image, start)
        for _ in range(4):
            if width is None or not BLUR_RANGE_PX[0] <= width <= BLUR_RANGE_PX[1]:
                break
            if abs(np.log(width / start)) < 0.12:
                return width
            start, width = width, _fitted(image, width)
    return None


def _fitted(image: np.ndarray, guess_px: float) -> float | None:
    binning = binning_for(guess_px)
    image, guess_px = binned(image, binning), guess_px / binning
    if min(image.shape) < LEAST_SIDE_PX:
        return None
    reach = max(2, round(1.3 * guess_px))
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    disc = np.hypot(*offsets) <= reach + 0.5
    rows, columns = np.nonzero(_on_ridges(image, guess_px)[reach:-reach, reach:-reach])
    if len(rows) < _LEAST_PLACES:
        return None
    tried = scattered(len(rows), _TRIED)
    patches = sliding_window_view(image, disc.shape)[rows[tried], columns[tried]][:, disc]
    y, x = offsets[:, disc]
    angles = np.linspace(0, np.pi, 30, endpoint=False)[:, None, None]
    distances = (np.cos(angles) * y + np.sin(angles) * x - np.linspace(-0.6, 0.6, 11)[:, None]).reshape(
        -1, len(y)
    )
    plane = np.linalg.qr(np.column_stack([np.ones(len(y)), y, x]))[0]
    patches = _shapes(patches, plane)
    ridges = (_shapes(2 ** -((2 * distances / width) ** 2), plane) for width in guess_px * _WIDTHS)
    matches = np.array([(patches @ ridge.T).max(axis=1) for ridge in ridges])
    best = np.argsort(-matches.max(axis=0))[: max(_LEAST_PLACES, len(patches) // 5)]
    if np.median(matches[:, best].max(axis=0)) < _LEAST_MATCH:
        return None
    widths = np.sort(_WIDTHS[matches[:, best].argmax(axis=0)])
    width = guess_px * widths[len(widths) // 4 : -(len(widths) // 4)].mean()
    return float(np.sqrt((binning * width) ** 2 - FWHM_PER_SIGMA**2 * (binning**2 - 1) / 12))


def _on_ridges(image: np.ndarray, width_px: float) -> np.ndarray:
    """Where the image stands above its surroundings by much more than noise does."""
    sigma = width_px / FWHM_PER_SIGMA
    height = smoothed(image, sigma) - smoothed(image, 2 * sigma)
    noise = np.sqrt(0.45 * noise_variance(image) / (4 * np.pi)) / sigma
    return height > np.maximum(4 * noise, 0.1 * np.quantile(height, 0.995))


def _shapes(patches: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Rows of unit length, without their best plane."""
    rest = patches - patches @ plane @ plane.T
    return (rest / (np.linalg.norm(rest, axis=1, keepdims=True) + 1e-30)).astype(np.float32)
