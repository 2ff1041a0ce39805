"""The repeating pattern in the widths of a time-to-digital converter's bins."""

import numpy as np

_PERIODS = (*range(2, 17), 32)
_LEAST_COUNTS = 10


def bin_width_pattern(histograms: list[np.ndarray], first: int, stop: int) -> np.ndarray:
    """Relative bin widths with a mean of one, from the ripple on the smooth parts of pooled histograms.

    Only bins ``first`` to ``stop`` are live. The period is the one that the Bayesian information criterion
    prefers, and the widths are even if it prefers none.
    """
    places, ripples, weights = [], [], []
    margin = (stop - first) // 12
    for pooled in histograms:
        peak = first + int(np.argmax(pooled[first:stop]))
        flat = pooled[peak] < 2 * np.median(pooled[first:stop])
        bins = np.arange((first if flat else peak) + margin, stop - margin)
        if len(bins) < 24 or np.median(pooled[bins]) < _LEAST_COUNTS:
            continue
        weight = 1 / (1 / (pooled[bins] + 0.5) + 1e-5)
        logs = np.log(pooled[bins] + 0.5)
        trend = np.polynomial.Chebyshev.fit(bins, logs, min(10, len(bins) // 16 + 1), w=np.sqrt(weight))
        places.append(bins)
        ripples.append(logs - trend(bins))
        weights.append(weight)
    size = len(histograms[0])
    if not places:
        return np.ones(size)
    bins, ripple, weight = np.concatenate(places), np.concatenate(ripples), np.concatenate(weights)

    def fitted(period: int) -> tuple[float, np.ndarray]:
        phase = bins % period
        pattern = np.bincount(phase, weight * ripple, period) / (np.bincount(phase, weight, period) + 1e-12)
        misfit = max(weight @ (ripple - pattern[phase]) ** 2, 1e-9)
        return len(bins) * np.log(misfit) + 2 * period * np.log(len(bins)), np.exp(pattern)

    _, pattern = min(
        (fitted(period) for period in (1, *_PERIODS) if 3 * period <= len(bins)), key=lambda f: f[0]
    )
    return np.resize(pattern / pattern.mean(), size)
