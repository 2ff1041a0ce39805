"""One smooth changeover surface from the curves of all the slices."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter, uniform_filter1d

from flimfuse.processing.bigfuse.curve import Curve

_BENDING = 0.5  # about as strong as a quadratic fit to five slices
_OUTLIER = 0.03  # of the height


def smooth_surface(curves: Sequence[Curve]) -> np.ndarray:
    """(slice, node), as shares of the height.

    Along z it minimises Σ evidence · (g − w)² + ½ Σ (Δ²g)². A slice with no specimen follows its neighbours,
    and one that is far from the median of five loses its say. Across the columns it is a Savitzky-Golay fit.
    """
    heights = np.array([curve.heights for curve in curves], float)
    evidence = uniform_filter1d(np.array([curve.evidence for curve in curves], float), 5, axis=1)
    if len(curves) > 1 and evidence.any():
        relative = evidence / (evidence.max(axis=0) + 0.05 * evidence.max())
        weights = np.minimum(3 * relative, 1) ** 2 + 1e-3 * evidence.any(axis=1, keepdims=True)
        heights = np.transpose([_along_z(*column) for column in zip(heights.T, weights.T, strict=True)])
    return np.clip(heights @ _sliding_fit(heights.shape[1]), 0, 1)


def _along_z(heights: np.ndarray, weights: np.ndarray) -> np.ndarray:
    z, known = np.arange(len(heights)), weights > 0.05 * weights.max()
    heights = np.interp(z, z[known], heights[known])
    if len(z) < 3:
        return heights
    misses = (heights - median_filter(heights, 5, mode="mirror")) / _OUTLIER
    weights = np.maximum(weights, 0.1) / (1 + misses**4)
    bands = _BENDING * np.array(
        [np.convolve(np.ones(len(z) - 2), k) for k in ([1, 4, 1], [-2, -2, 0], [1, 0, 0])]
    )
    bands[0] += weights + 1e-9
    return solveh_banded(bands, (weights + 1e-9) * heights, lower=True)


@cache
def _sliding_fit(nodes: int) -> np.ndarray:
    """The matrix that fits a parabola to a 16th of the field around each node."""
    reach, matrix = max(nodes // 32, 2), np.zeros((nodes, nodes))
    for node in range(nodes):
        near = np.arange(max(node - reach, 0), min(node + reach + 1, nodes))
        matrix[near, node] = np.linalg.pinv(np.vander(near - node, 3))[-1]
    return matrix
