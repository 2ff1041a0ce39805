"""One smooth changeover surface from the curves of all the slices, and its exact place in each."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import correlate1d, gaussian_filter, map_coordinates, median_filter, uniform_filter1d
from scipy.special import softmax

from flimfuse.processing.bigfuse.curve import Curve

_BENDING = 0.5  # κ; about as strong as a quadratic fit to five slices
_OUTLIER = 0.03  # of the height
_OFFSETS = np.arange(-4, 4.5, 0.5)[:, None]  # rows from the surface; further off, ghosts would draw the seam
_ALIKE, _CLEARER = 4.0, 5.0  # the log-odds of a fall in the mismatch by e, and of one offset's full vote


def smooth_surface(curves: Sequence[Curve]) -> np.ndarray:
    """(slice, node), as shares of the height.

    Along z it minimises Σ evidence · (g − w)² + κ Σ (Δ²g)². A slice with no specimen follows its neighbours,
    and one that is far from the median of five loses its say. Across the columns it is a Savitzky-Golay fit.
    """
    heights = np.array([curve.heights for curve in curves], float)
    evidence = uniform_filter1d(np.array([curve.evidence for curve in curves], float), 5, axis=1)
    if len(curves) > 1 and evidence.any():
        relative = evidence / (evidence.max(axis=0) + 0.05 * evidence.max())
        weights = np.minimum(3 * relative, 1) ** 2 + 1e-3 * evidence.any(axis=1, keepdims=True)
        heights = np.transpose([_along_z(*column) for column in zip(heights.T, weights.T, strict=True)])
    reach = max(heights.shape[1] // 32, 2)
    parabola = np.linalg.pinv(np.vander(np.arange(-reach, reach + 1), 3))[-1]
    continued = np.pad(heights, ((0, 0), (reach, reach)), "reflect", reflect_type="odd")
    return correlate1d(continued, parabola)[:, reach:-reach].clip(0, 1)


def refined(rows: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The posterior mean of each column's changeover, given that it is about a pixel from ``rows``.

    Where a blur comes all at once, one row matters. The views' sum has no step at the changeover, so their
    difference follows its detail above it and opposes it below, and is least between the two.
    """
    places = np.broadcast_arrays(rows + _OFFSETS, np.arange(len(rows)))
    a, b = (map_coordinates(view, places, float, order=1) for view in (upper, lower))
    apart, detail = np.divide([a - b, a + b - gaussian_filter(a + b, (4, 2))], np.ptp(a - b) or 1)
    mismatch, shared, power = gaussian_filter([apart**2, apart * detail, detail**2], 3, axes=2)
    usual = mismatch.mean(axis=0) + 1e-12  # and only a change in the votes counts, as in a CUSUM test
    votes = (shared - shared.mean(axis=0)) / np.sqrt(usual * power.mean(axis=0) + 1e-24)
    fit = _CLEARER * (votes.cumsum(axis=0) - votes / 2) - _ALIKE * np.log(mismatch / usual + 0.01)
    inside = (places[0][0] >= 0) & (places[0][-1] <= len(upper) - 1)
    return rows + inside * (softmax(fit - _OFFSETS**2 / 2, axis=0) * _OFFSETS).sum(axis=0)


def _along_z(heights: np.ndarray, weights: np.ndarray) -> np.ndarray:
    z, known = np.arange(len(heights)), weights > 0.05 * weights.max()
    heights = np.interp(z, z[known], heights[known])
    if len(z) < 3:
        return heights
    misses = (heights - median_filter(heights, 5, mode="mirror")) / _OUTLIER
    weights = np.maximum(weights, 0.1) / (1 + misses**4)
    stencils = [1, 4, 1], [-2, -2, 0], [1, 0, 0]
    bands = _BENDING * np.array([np.convolve(np.ones(len(z) - 2), stencil) for stencil in stencils])
    bands[0] += weights + 1e-9
    return solveh_banded(bands, (weights + 1e-9) * heights, lower=True)
