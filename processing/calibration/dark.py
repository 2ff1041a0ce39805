"""Dark counts and hot pixels."""

import numpy as np

HOT_RATIO = 10


def dark_levels(counts: np.ndarray, working: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The expected dark counts of each pixel, given those of one run, and a mask of the hot pixels.

    A hot pixel has ten times the typical level, beyond doubt, and keeps its own count. The others take the
    posterior mean under a gamma prior fitted to them all, so that a short run's noise is not subtracted
    later.
    """
    typical = np.median(counts[working])
    typical = counts[working & (counts <= 5 * typical + 5)].mean()
    hot = counts > HOT_RATIO * typical + 3 * np.sqrt(HOT_RATIO * typical) + 3
    ordinary = counts[working & ~hot]
    mean, variance = ordinary.mean(), ordinary.var()
    trust = max(0.0, 1 - mean / variance) if variance else 0.0
    return np.where(hot, counts, (mean + trust * (counts - mean)) * working), hot
