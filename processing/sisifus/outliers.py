"""Samples that stand alone, such as hot pixels."""

import numpy as np

from flimfuse.processing.sisifus.compute import kernel
from flimfuse.processing.sisifus.neighbours import neighbour_mean
from flimfuse.processing.sisifus.noise import misfit
from flimfuse.processing.sisifus.samples import Samples


def distrusting_outliers(
    samples: Samples, residual: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, float]:
    """``variance``, raised for samples that stand alone; and the ``misfit`` of the rest to their neighbours.

    ``residual`` is each value less the global prior. A sample stands alone if it lies over 3.5 standard
    errors from its neighbours and no two of them stray 0.6 times as far, so both sides of an edge stay
    trusted. A second pass, without those found, finds the ones that they hid.
    """
    surprise = np.ones_like(variance)
    for _ in range(2):
        miss, stray = _against_neighbours(residual, surprise < 2, *samples.neighbours)
        expected = variance + np.maximum((stray / 2) ** 2, misfit(miss, variance))
        surprise = np.clip(miss**2 / (12 * expected), 1, 100)
    raised = variance + expected * (surprise**3 - 1)
    return raised, misfit(residual - neighbour_mean(samples, residual, 1 / raised), raised)


@kernel
def _against_neighbours(
    values: np.ndarray, trusted: np.ndarray, others: np.ndarray, closeness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each value less its trusted neighbours' trimmed mean, and the second largest such gap among them."""
    miss, stray = np.zeros_like(values), np.zeros_like(values)
    far = np.float32(1e30)
    for i in range(len(values)):
        top, second_top, bottom, second_bottom, total, count = -far, -far, far, far, np.float32(0), 0
        for j in range(others.shape[1]):
            if closeness[i, j] > 0 and trusted[others[i, j]]:
                value = values[others[i, j]]
                top, second_top = max(top, value), max(second_top, min(top, value))
                bottom, second_bottom = min(bottom, value), min(second_bottom, max(bottom, value))
                total += value
                count += 1
        if count >= 3:
            centre = (total - top - bottom) / np.float32(count - 2)
            miss[i] = values[i] - centre
            stray[i] = max(min(top - centre, centre - bottom), second_top - centre, centre - second_bottom)
    return miss, stray
