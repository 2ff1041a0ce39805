"""What each pixel's counts say about the quantities that pixels share."""

import numpy as np

from flimfuse.processing.lifetime.kernels import kernel
from flimfuse.processing.lifetime.tables import CURVE, SHAPE, SHIFT, SHIFT_CURVE, SLOPE

BY_BACKGROUND, BY_DELAY, BY_CURVATURE = range(3)
ANY_CURVATURE = 100.0
FLOOR = 1e-5
"""The share of a pixel's signal that is spread over all bins, so that no photon is impossible."""


@kernel
def nearest_row(x: float, rows: int) -> int:
    """The row of a table about which shapes at ``x`` are expanded."""
    return min(max(int(x + 0.5), 1), rows - 2)


@kernel
def eliminate(matrix: np.ndarray, j: int) -> None:
    """Profile parameter ``j`` out of an information matrix whose last column is the score."""
    pivot = 1 / max(matrix[j, j], 1e-30)
    for r in range(len(matrix)):
        if r != j:
            factor = matrix[r, j] * pivot
            for c in range(matrix.shape[1]):
                matrix[r, c] -= factor * matrix[j, c]


@kernel
def shared_information(
    counts: np.ndarray,
    cover: np.ndarray,
    planes: np.ndarray,
    extra: np.ndarray,
    flat: np.ndarray,
    fits: np.ndarray,
) -> np.ndarray:
    """Fisher information and score of (background, delay, curvature, each plane of ``extra``) in each pixel.

    The result is (pixel, m, m + 1), the score last, with the pixel's own amplitude and lifetime profiled out.
    ``fits`` holds amplitude, row, background, variance of the row and variance of the delay.

    Fitting those leaves residuals of mean -tr(C H) / 2, for their covariance C and the model's Hessian H.
    That would not average away over pixels, so it is added back (Firth 1993).
    """
    size, bins = 5 + extra.shape[1], len(flat)
    out = np.empty((len(counts), size - 2, size - 1))
    rows = np.empty((size + 1, bins), np.float32)
    matrix = np.empty((size, size + 1))
    root = np.empty(bins, np.float32)
    for i in range(len(counts)):
        j = nearest_row(fits[i, 1], len(planes))
        a, d, b = np.float32(fits[i, 0]), np.float32(fits[i, 1] - j), np.float32(fits[i, 2])
        by_row, by_delay = np.float32(min(fits[i, 3], 16.0) * a / 2), np.float32(fits[i, 4] * a / 2)
        half, steady = d / np.float32(2), np.float32(b + FLOOR * a)
        for k in range(bins):
            rows[0, k] = planes[j, SHAPE, k] + d * (planes[j, SLOPE, k] + half * planes[j, CURVE, k])
            rows[1, k] = a * (planes[j, SLOPE, k] + d * planes[j, CURVE, k])
        for k in range(bins):
            mean = a * max(rows[0, k], np.float32(0)) + steady * flat[k] + np.float32(1e-12)
            bias = by_row * planes[j, CURVE, k] + by_delay * planes[j, SHIFT_CURVE, k]
            rows[size, k] = counts[i, k] / max(cover[i, k], np.float32(0.1)) - mean + min(bias, mean)
            root[k] = np.sqrt(cover[i, k] / mean)
        for k in range(bins):
            rows[2, k], rows[3, k], rows[4, k] = flat[k], a * planes[j, SHIFT, k], a * planes[j, CURVE, k]
        for r in range(extra.shape[1]):
            for k in range(bins):
                rows[5 + r, k] = a * extra[j, r, k]
        for r in range(size + 1):
            for k in range(bins):
                rows[r, k] *= root[k]
        for r in range(size):
            for c in range(r, size + 1):
                total = np.float32(0)
                for k in range(bins):
                    total += rows[r, k] * rows[c, k]
                matrix[r, c] = total
                if c < size:
                    matrix[c, r] = total
            matrix[r, r] *= 1 + 2e-6
        matrix[1, 1] += 1e-3
        eliminate(matrix, 0)
        eliminate(matrix, 1)
        for r in range(size - 2):
            for c in range(size - 1):
                out[i, r, c] = matrix[r + 2, c + 2]
    return out


def varying(evidence: np.ndarray, j: int, std: np.ndarray | float) -> np.ndarray:
    """The same evidence once parameter ``j`` may differ in each pixel from its shared value, by ``std``."""
    return _marginalised(evidence, j, np.full(len(evidence), np.square(std))) if np.any(std) else evidence


@kernel
def _marginalised(information: np.ndarray, j: int, variances: np.ndarray) -> np.ndarray:
    out = information.copy()
    for i in range(len(out)):
        gain = variances[i] / (1 + variances[i] * max(information[i, j, j], 0.0))
        for r in range(out.shape[1]):
            for c in range(out.shape[2]):
                out[i, r, c] -= gain * information[i, r, j] * information[i, j, c]
    return out
