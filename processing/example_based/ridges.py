"""What the image's single filaments look like."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flimfuse.core.images import FWHM_PER_SIGMA
from flimfuse.core.options.example_based import BLUR_RANGE_PX
from flimfuse.processing.example_based import preparation
from flimfuse.processing.example_based.preparation import LEAST_SIDE_PX, binned, noise_variance, smoothed
from flimfuse.processing.sisifus.compute import scattered

_TRIED = 1500  # places at which a ridge is fitted
_LEAST_PLACES = 10
_LEAST_MATCH = 0.8
_WIDTHS = 1.04 ** np.arange(-10, 11)


@dataclass(frozen=True)
class Ridges:
    """Their FWHM in pixels, and how they are labelled.

    ``spread`` is the standard deviation of their brightness's logarithm, and ``raggedness`` is the share of
    their variance that neither a straight ridge nor noise explains.
    """

    width_px: float
    spread: float
    raggedness: float


def measure_ridges(image: np.ndarray, *, guess_px: float | None = None) -> Ridges | None:
    """Measure single, straight stretches of filament, or return None if too few stand out from the noise.

    Around points on ridges, a·exp(−4 ln 2·d²/w²) plus a plane is fitted, with d the distance from a line.
    Only the best fifth of the fits count, which leaves out crossings and bundles. The search starts from
    ``guess_px`` or, without one, from the narrowest scale at which there are ridges.

    >>> across = np.arange(40.0) - 20.3 + 0.2 * np.arange(40)[:, None]
    >>> round(measure_ridges(np.float32(2 ** -((across / 1.53) ** 2))).width_px, 1)
    3.0
    """
    for start in [guess_px / 1.3] if guess_px else [2.0, 3.0, 4.5, 7.0, 10.0, 15.0]:
        for _ in range(6):
            found = _fitted(image, start)
            if found is None or not BLUR_RANGE_PX[0] <= found.width_px <= BLUR_RANGE_PX[1]:
                break
            if abs(math.log(found.width_px / start)) < 0.08:
                return found
            start = found.width_px
    return None


def _fitted(image: np.ndarray, guess_px: float) -> Ridges | None:
    binning = preparation.binning_for(guess_px)
    image, guess_px = binned(image, binning), guess_px / binning
    if min(image.shape) < LEAST_SIDE_PX:
        return None
    reach, variance = max(2, round(1.3 * guess_px)), noise_variance(image)
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    disc, inner = np.hypot(*offsets) <= reach + 0.5, np.s_[reach:-reach, reach:-reach]
    places = np.argwhere(_on_ridges(image, variance, guess_px)[inner])
    if len(places) < _LEAST_PLACES:
        return None
    tried = tuple(places[scattered(len(places), _TRIED)].T)
    plane = np.linalg.qr(np.column_stack([np.ones(disc.sum()), *offsets[:, disc]]))[0]
    patches, sizes = _shapes(sliding_window_view(image, disc.shape)[tried][:, disc], plane)
    (y, x), angles = offsets[:, disc], np.linspace(0, np.pi, 30, endpoint=False)[:, None, None]
    distances = np.vstack(np.cos(angles) * y + np.sin(angles) * x - np.linspace(-0.6, 0.6, 11)[:, None])
    ridges = (_shapes(2 ** -((2 * distances / width) ** 2), plane)[0] for width in guess_px * _WIDTHS)
    matches = np.array([(patches @ shapes.T).max(axis=1) for shapes in ridges])
    best = np.argsort(-matches.max(axis=0))[: max(_LEAST_PLACES, len(patches) // 5)]
    match, chosen, sizes = matches[:, best].max(axis=0), matches[:, best].argmax(axis=0), sizes[best]
    if np.median(match) < _LEAST_MATCH:
        return None
    middle = np.sort(chosen)[len(best) // 4 : -(len(best) // 4)]
    width, noise = guess_px * _WIDTHS[middle].mean(), variance[inner][tried][best] / sizes**2
    low, high = np.quantile(np.log(sizes * match), [0.15, 0.65])  # the brightest may be two filaments
    return Ridges(
        math.sqrt((binning * width) ** 2 - FWHM_PER_SIGMA**2 * (binning**2 - 1) / 12),
        math.sqrt(max(((high - low) / 1.42) ** 2 - np.median(noise), 0)),
        float(np.median(1 - match**2 - (len(y) - 7) * noise)),
    )


def _on_ridges(image: np.ndarray, variance: np.ndarray, width_px: float) -> np.ndarray:
    """Where the image stands above its surroundings by much more than noise does."""
    sigma = width_px / FWHM_PER_SIGMA
    height = smoothed(image, sigma) - smoothed(image, 2 * sigma)
    noise = np.sqrt(0.45 * variance / (4 * np.pi)) / sigma
    return height > np.maximum(4 * noise, 0.1 * np.quantile(height, 0.995))


def _shapes(patches: np.ndarray, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows without their best plane, as unit vectors and lengths."""
    rest = patches - patches @ plane @ plane.T
    lengths = np.linalg.norm(rest, axis=1) + 1e-20
    return (rest / lengths[:, None]).astype(np.float32), lengths
