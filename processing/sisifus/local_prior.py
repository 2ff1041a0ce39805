"""The local prior of ``live``: what nearby samples say that the global prior does not.

At several window widths, from the widest in, the weighted mean of the residual r = y − G corrects the
estimate so far. The two middle windows also fit a line of r against brightness. Every correction is a
term of the retrieval, and each is a function of window sums alone, so taking a sample's own share out
of the sums gives the terms exactly as they would have been without it.
"""

import numpy as np

from flimfuse.processing.sisifus.compute import kernel

WIDTHS = (4.0, 2.0, 1.0, 0.55)
"""Window widths, in sample spacings."""
DETAILS = 2 * len(WIDTHS)
LINES = (1, 2)
"""The windows that fit a line."""


def moments(
    weight: np.ndarray, residual: np.ndarray, brightness: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """The rows whose window sums ``terms`` needs. Windows without a line need only the first two."""
    lit = weight * brightness
    return np.stack([weight, weight * residual, lit, lit * brightness, lit * residual, weight * prior])


def terms(sums: list[np.ndarray], stiffness: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each window's sums as (moment, place): the details, the lines, and the mean's variance.

    Details are (term, place). Lines are (window, 3, place): the slope, and the means of brightness and G.
    """
    places = sums[0].shape[1]
    details = np.empty((DETAILS, places), np.float32)
    mean, variance = np.zeros(places, np.float32), np.ones(places, np.float32)
    for level, summed in enumerate(sums):
        _refine(summed, np.float32(stiffness), mean, variance, details[2 * level], details[2 * level + 1])
    return details, np.stack([_line(sums[level], np.float32(stiffness)) for level in LINES]), variance


@kernel
def _refine(
    sums: np.ndarray,
    stiffness: float,
    mean: np.ndarray,
    variance: np.ndarray,
    detail: np.ndarray,
    edge: np.ndarray,
) -> None:
    """Move ``mean`` towards this window's. ``edge`` is the part of the move that stands out of the noise."""
    for i in range(len(mean)):
        weight = max(sums[0, i], np.float32(0))
        doubt = np.float32(1) / (weight + stiffness)
        step = (sums[1, i] - weight * mean[i]) * doubt
        score = step * step * (weight + stiffness)
        detail[i], edge[i] = step, step * score / (score + np.float32(3))
        mean[i] += step
        variance[i] = doubt


@kernel
def _line(sums: np.ndarray, stiffness: float) -> np.ndarray:
    out = np.empty((3, sums.shape[1]), np.float32)
    for i in range(sums.shape[1]):
        weight = max(sums[0, i], np.float32(0)) + np.float32(0.02) * stiffness
        brightness = sums[2, i] / weight
        scatter = max(sums[3, i] - brightness * sums[2, i], np.float32(0))
        out[0, i] = (sums[4, i] - brightness * sums[1, i]) / (scatter + np.float32(0.05) * weight + stiffness)
        out[1, i], out[2, i] = brightness, sums[5, i] / weight
    return out
