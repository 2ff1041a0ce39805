"""How kernels are compiled, and the small linear algebra they need.

Products over the samples do not go through BLAS, whose threads change the rounding, and spin when idle.
"""

from functools import lru_cache
from typing import Any

import numba
import numpy as np

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": True}
kernel = numba.njit(**_OPTIONS)
"""Compiles a function whose inputs are all finite."""
inlined = numba.njit(inline="always", **_OPTIONS)


@kernel
def gram(rows: np.ndarray) -> np.ndarray:
    """``rows @ rows.T`` for float32 rows, as float64."""
    out = np.empty((len(rows), len(rows)))
    for a in range(len(rows)):
        for b in range(a + 1):
            total = np.float32(0)
            for i in range(rows.shape[1]):
                total += rows[a, i] * rows[b, i]
            out[a, b] = out[b, a] = total
    return out


@kernel
def mix(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``weights @ rows`` for float32 matrices."""
    out = np.zeros((len(weights), rows.shape[1]), np.float32)
    for a in range(len(weights)):
        for b in range(len(rows)):
            weight = weights[a, b]
            for i in range(rows.shape[1] if weight else 0):
                out[a, i] += weight * rows[b, i]
    return out


def weighted_sum(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``weights @ rows`` for one vector of weights."""
    return mix(weights[None].astype(np.float32), rows)[0]


def regress(rows: np.ndarray, target: np.ndarray, weight: np.ndarray, ridge: float) -> np.ndarray:
    """The c that minimises Σ weight·(target − c·rows)² + ridge·|c|²."""
    products = gram((np.vstack([rows, target]) * np.sqrt(weight)).astype(np.float32, copy=False))
    normal = products[:-1, :-1]
    return np.linalg.solve(normal + np.diag(ridge + 1e-5 * np.diag(normal)), products[-1, :-1])


def quantiles(values: np.ndarray, *shares: float) -> list[float]:
    """Quantiles of a few thousand evenly scattered ``values``, which is quick at any size."""
    ordered = np.sort(values.ravel()[scattered(values.size, 4096)])
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]


@lru_cache(maxsize=16)
def scattered(length: int, count: int) -> np.ndarray:
    """Up to ``count`` rising indices spread over ``range(length)``, in step with no row length."""
    count = min(count, length)
    edges = np.arange(count + 1) * length // count
    indices = edges[:-1] + (np.arange(count) * 40503 % 65536 * np.diff(edges) >> 16)
    indices.flags.writeable = False
    return indices
