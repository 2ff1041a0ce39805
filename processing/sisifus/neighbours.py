"""Each sample beside the eight nearest to it, weighted by their precision and inverse distance."""

import numpy as np

from flimfuse.processing.sisifus.compute import kernel
from flimfuse.processing.sisifus.samples import Samples


def contrast(samples: Samples, columns: np.ndarray, weight: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each column of (sample, column) less its weighted mean over the neighbours, as (column, ``chosen``)."""
    return _contrast(columns, weight, *samples.neighbours, chosen)


def neighbour_mean(samples: Samples, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted mean of ``values`` around each sample, without the sample itself."""
    return _neighbour_mean(values, weight, *samples.neighbours)


@kernel
def _neighbour_mean(
    values: np.ndarray, weight: np.ndarray, others: np.ndarray, closeness: np.ndarray
) -> np.ndarray:
    out = np.empty_like(values)
    for i in range(len(values)):
        total, norm = np.float32(0), np.float32(1e-20)
        for j in range(others.shape[1]):
            share = closeness[i, j] * weight[others[i, j]]
            total += share * values[others[i, j]]
            norm += share
        out[i] = total / norm
    return out


@kernel
def _contrast(
    columns: np.ndarray, weight: np.ndarray, others: np.ndarray, closeness: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    out = np.empty((columns.shape[1], len(chosen)), np.float32)
    total = np.empty(columns.shape[1], np.float32)
    for n in range(len(chosen)):
        i, norm = chosen[n], np.float32(1e-20)
        total[:] = 0
        for j in range(others.shape[1]):
            other = others[i, j]
            share = closeness[i, j] * weight[other]
            norm += share
            for c in range(len(total)):
                total[c] += share * (columns[i, c] - columns[other, c])
        for c in range(len(total)):
            out[c, n] = total[c] / norm
    return out
