"""Whether a global prior from another frame still fits."""

import numpy as np

from flimfuse.core.stream import Memory
from flimfuse.processing.sisifus.compute import quantiles
from flimfuse.processing.sisifus.neighbours import neighbour_mean
from flimfuse.processing.sisifus.noise import misfit
from flimfuse.processing.sisifus.samples import Samples

_LEVELS = 8
_SAME_VARIANCE = 0.25  # in the logarithm
_BY_CHANCE = 3.5  # standard errors


def traces(
    samples: Samples, prior: np.ndarray, variance: np.ndarray, contrast: float, span: np.ndarray
) -> Memory:
    """What a ``prior``, whose values lie in ``span``, leaves unexplained. All is in the samples' own units.

    ``variances`` are the samples' ``contrast`` beyond their noise, and what is left of it. ``misses`` are the
    mean miss and its variance at each level of the prior, where a change in one small compartment shows.
    """
    scale, residual = samples.units[1], samples.values - prior
    miss = residual - neighbour_mean(samples, residual, 1 / variance)
    left, slight = misfit(miss, variance), 0.1 * quantiles(variance, 0.5)[0]
    level = ((prior * scale - span[0]) * (_LEVELS / (np.ptp(span) or 1))).clip(0, _LEVELS - 1).astype(np.intp)
    weight = 1 / (variance + np.float32(left))
    total = np.bincount(level, weight, _LEVELS) + 1e-9
    root = np.sqrt(weight)
    summed = np.bincount(level, root * (root * miss).clip(-3, 3), _LEVELS)  # deaf to hot pixels
    return {
        "span": span,
        "variances": (np.array([contrast, left]) + slight) * scale**2,
        "misses": np.array([summed * scale, np.full(_LEVELS, scale**2)]) / total,
    }


def alike(then: Memory, now: Memory) -> bool:
    """Whether two frames' ``traces`` of one prior differ only slightly."""
    (before, doubt_before), (after, doubt_after) = then["misses"], now["misses"]
    return bool(
        np.abs(np.log(now["variances"] / then["variances"])).max() < _SAME_VARIANCE
        and ((after - before) ** 2 < _BY_CHANCE**2 * (doubt_before + doubt_after)).all()
    )
