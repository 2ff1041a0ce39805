"""The small sums that the kernels share.

Products over the samples do not go through BLAS, whose threads change the rounding, and spin when idle.
"""

from functools import lru_cache

import numpy as np

from flimfuse.core.kernels import finite_kernel

ENOUGH = 4096  # values that give a mean, a spread or a quantile to about 2%


@finite_kernel
def add_gram(rows: np.ndarray, count: int, out: np.ndarray) -> None:
    """Add ``rows @ rows.T``, over ``count`` columns, to ``out``. Rows go in pairs, to share their loads."""
    last, block = len(rows) - 1, np.empty((len(rows) + 1, len(rows) + 1), np.float32)
    for a in range(0, len(rows), 2):
        top, bottom = rows[a], rows[min(a + 1, last)]
        for b in range(0, a + 1, 2):
            left, right = rows[b], rows[min(b + 1, last)]
            top_left = top_right = bottom_left = bottom_right = np.float32(0)
            for i in range(count):
                top_left += top[i] * left[i]
                top_right += top[i] * right[i]
                bottom_left += bottom[i] * left[i]
                bottom_right += bottom[i] * right[i]
            block[a, b], block[a, b + 1] = top_left, top_right
            block[a + 1, b], block[a + 1, b + 1] = bottom_left, bottom_right
    for a in range(len(rows)):
        for b in range(len(rows)):
            out[a, b] += block[max(a, b), min(a, b)]


def gram(rows: np.ndarray) -> np.ndarray:
    """``rows @ rows.T``, as float64."""
    out = np.zeros((len(rows), len(rows)))
    add_gram(np.ascontiguousarray(rows, np.float32), rows.shape[1], out)
    return out


@finite_kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Σ a·b, for contiguous arrays."""
    total, a, b = 0.0, a.ravel(), b.ravel()
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def weighted_mean(values: np.ndarray, weight: np.ndarray) -> float:
    return dot(values, weight) / float(weight.sum())


def quantiles(values: np.ndarray, *shares: float) -> list[float]:
    """Quantiles of a few thousand evenly scattered ``values``, which is quick at any size."""
    ordered = np.sort(values.take(scattered(values.size, ENOUGH)))
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]


@lru_cache(maxsize=16)
def scattered(length: int, count: int) -> np.ndarray:
    """Up to ``count`` rising indices spread over ``range(length)``, in step with no row length."""
    count = min(count, length)
    edges = np.arange(count + 1) * length // max(count, 1)
    indices = edges[:-1] + (np.arange(count) * 40503 % 65536 * np.diff(edges) >> 16)  # by the golden ratio
    indices.flags.writeable = False
    return indices
