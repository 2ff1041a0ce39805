"""The loops that read a cube, as (pixel, bin) counts."""

import numpy as np

from flimfuse.processing.lifetime.kernels import kernel

LEAST_COVER = 0.8  # a decay is not flat across a merged bin, so one that is cut by more is dropped whole


@kernel
def add_up(counts: np.ndarray, pooled: np.ndarray, totals: np.ndarray) -> None:
    """Add each bin's counts to ``pooled`` and each pixel's to ``totals``, which are of one integer type."""
    for i in range(counts.shape[0]):
        total = totals[i]
        for k in range(counts.shape[1]):
            pooled[k] += counts[i, k]
            total += counts[i, k]
        totals[i] = total


@kernel
def gather(
    counts: np.ndarray, first: int, pixels: np.ndarray, places: np.ndarray, running: np.ndarray
) -> np.ndarray:
    """Counts between edges that lie at ``places[i]`` in pixel i's bins, counted from bin ``first``.

    With the running sum R, the counts before the place j + f are R[j] + f (R[j + 1] − R[j]), so a bin that an
    edge cuts is shared out. ``running`` is room for R, two longer than the bins that are read.
    """
    merged = np.empty((len(pixels), places.shape[1] - 1), np.float32)
    one = np.uint64(1)  # unsigned indices need no test for being negative
    for i in range(len(pixels)):
        pixel, total = np.uint64(pixels[i]), 0
        for k in range(np.uint64(len(running) - 2)):
            total += counts[pixel, np.uint64(first) + k]
            running[k + one] = total
        running[-1] = total
        before = 0.0
        for k in range(places.shape[1]):
            j = np.uint64(np.int32(places[i, k]))
            so_far = running[j] + (places[i, k] - np.int32(j)) * (running[j + one] - running[j])
            if k:
                merged[i, k - 1] = so_far - before
            before = so_far
    return merged


def coverage(places: np.ndarray, live: np.ndarray) -> np.ndarray:
    """The share of the time between ``places`` that falls in live bins."""
    alive = np.interp(places, np.arange(len(live) + 1), np.append(0, np.cumsum(live)))
    cover = np.diff(alive) / np.maximum(np.diff(places), 1e-9)
    return (cover * (cover >= LEAST_COVER)).astype(np.float32)
