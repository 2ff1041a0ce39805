"""Which bins of a histogram can be trusted, judged from the decay pooled over all pixels."""

import math
import operator
from collections.abc import Sequence
from functools import cache

import numpy as np

from flimfuse.core.errors import FlimfuseError

LEAST_BINS = 4
_FINE_BINS = 32  # in a coarser histogram, one high bin may be the whole of a decay
_SPIKE_RATIO = 1.3  # a timing circuit's bins differ in width by up to 15%
_SPIKE_SIGMAS = 6.0
_FADED = 0.75  # of the trend, below which an end bin has lost counts
_DEAD_COUNTS = 8  # that empty end bins should have held, if they are to count as dead
_ROUNDING_BINS = 0.1  # what a bin width given to four digits adds up to over a period


def included_bins(bins: int, exclude_bins: Sequence[tuple[int, int]]) -> np.ndarray:
    """A mask of the bins outside the inclusive ranges ``exclude_bins``."""
    try:
        ranges = [(operator.index(first), operator.index(last)) for first, last in exclude_bins]
    except (TypeError, ValueError):
        raise FlimfuseError("exclude_bins must be a list of (first, last) bin numbers.") from None
    included = np.ones(bins, bool)
    for first, last in ranges:
        if not 0 <= first <= last < bins:
            raise FlimfuseError(f"Cannot exclude bins {first} to {last}: the cube has bins 0 to {bins - 1}.")
        included[first : last + 1] = False
    if included.sum() < LEAST_BINS:
        raise FlimfuseError(f"A fit needs at least {LEAST_BINS} time bins, but has {included.sum()}.")
    return included


def spikes(pooled: np.ndarray) -> np.ndarray:
    """A mask of the bins, away from the peak, that stand far above those on both sides."""
    if len(pooled) < _FINE_BINS:
        return np.zeros(len(pooled), bool)
    usual = np.sort(pooled.take(_around(len(pooled))), axis=1)[:, 2]
    high = pooled > _SPIKE_RATIO * usual + _SPIKE_SIGMAS * np.sqrt(usual + 1)
    peak = np.argmax(usual if np.ptp(usual) > _SPIKE_SIGMAS * np.sqrt(usual.max() + 1) else pooled)
    high[np.arange(peak - 3, peak + 4) % len(high)] = False
    return high


@cache
def _around(bins: int) -> np.ndarray:
    """The five bins around each, mirrored at the ends."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(bins), 2, "reflect"), 5).copy()


def live_span(pooled: np.ndarray) -> tuple[int, int]:
    """The first live bin and the one after the last.

    Empty bins at an end are dead if the counts stop abruptly; a decay that merely runs out of photons keeps
    them, since their emptiness is evidence. Bins in which the timing circuit fades out are dead too.
    """
    lit = np.flatnonzero(pooled)
    if len(lit) == 0:
        return 0, len(pooled)
    first = _dead_at_start(pooled, int(lit[0]), rising=True)
    stop = len(pooled) - _dead_at_start(pooled[::-1], len(pooled) - 1 - int(lit[-1]), rising=False)
    return (first, stop) if stop - first >= LEAST_BINS else (0, len(pooled))


def _dead_at_start(counts: np.ndarray, empty: int, rising: bool) -> int:
    """How many bins are dead at the start of ``counts``, of which the first ``empty`` hold nothing."""
    reach = max(8, (len(counts) - empty) // 8)
    inside, peak = counts[empty : empty + reach], counts.max()
    half, outer = len(inside) // 2, counts[: empty + reach + 6].tolist()
    level = min(inside[: half + 1].mean(), inside[half:].mean(), inside[:8].mean() + 0.5)
    if empty and level * min(empty, reach) < _DEAD_COUNTS:
        return 0
    # Look for the innermost bin that falls short of the trend of those beyond it.
    for fading in range(min(max(1, len(counts) // 32), len(outer) - empty - 7), 0, -1):
        at = empty + fading
        near, far = sum(outer[at : at + 3]) / 3, sum(outer[at + 3 : at + 6]) / 3
        # The foot of the pulse falls short of what follows too, but is not fading.
        if rising and (far > 1.2 * near + 3 * math.sqrt(near) or near > 0.3 * peak):
            continue
        expected = near * min(1.0, near / max(far, 1))
        if outer[at - 1] < _FADED * expected - 4 * math.sqrt(expected):
            return at
    return empty


def counted_span(pooled: np.ndarray, first: int, stop: int, period_bins: float) -> tuple[int, int]:
    """The part of a live span in which pixels count throughout.

    A span longer than the period either repeats itself, and is kept whole, or is the union of windows of one
    period that differ between pixels, and is cut to the fullest one.
    """
    period = int(period_bins + _ROUNDING_BINS)
    extra = stop - first - period
    if extra <= 0:
        return first, stop
    running = np.concatenate([[0], np.cumsum(pooled)])
    if extra >= 4:
        cuts = first + (stop - period_bins - first) * np.arange(4) / 3
        early, late = (
            np.diff(np.interp(cuts + lag, np.arange(len(running)), running)) for lag in (0, period_bins)
        )
        if np.all(np.abs(early - late) <= 0.1 * (early + late) + 3 * np.sqrt(early + late)):
            return first, stop
    start = first + int(np.argmax(running[first + period : stop + 1] - running[first : first + extra + 1]))
    return start, start + period
