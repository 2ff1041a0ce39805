"""The loops that read a cube, as (pixel, bin) counts."""

from typing import Any

import numpy as np

from flimfuse.processing.lifetime.kernels import kernel

_F: Any = np.float32
_LEAST_COVER = 0.8  # a decay is not flat across a merged bin, so one that is cut by more is dropped whole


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
def gather(counts: np.ndarray, pixels: np.ndarray, clocks: np.ndarray, geometry: tuple, out: tuple) -> None:
    """Fill ``out`` with the counts between edges, and with the live share of that time.

    An edge lies at the place clocks[0] + clocks[1] · edge in a pixel's bins. With the running sum R, the
    counts before the place j + f are R[j] + (f − d) / w · (R[j + 1] − R[j]), for a bin of the width w that
    starts d late. The table holds the running sum of live bins, 1 / w and d / w.
    """
    (table, edges, first, stop), (merged, covers) = geometry, out
    size, one = len(edges) - 1, np.uint32(1)
    running, places = np.zeros(stop + 2, np.int64), np.empty(size + 1, np.float32)
    alive, stretch, drift = table[0], table[1], table[2]
    whole, live = np.empty(size + 1, np.uint32), np.empty(size + 1, np.float32)
    for n in range(len(pixels)):
        pixel, total = np.uint64(pixels[n]), 0  # Unsigned indices need no test for being negative.
        for k in range(np.uint64(first), np.uint64(stop)):
            total += counts[pixel, k]
            running[k + one] = total
        running[stop + 1] = total
        offset, slope = clocks[0, n], clocks[1, n]
        for k in range(size + 1):
            places[k] = min(max(offset + slope * edges[k], _F(first)), _F(stop))
            whole[k] = np.int32(places[k])
        earlier, part_earlier = 0, _F(0)
        for k in range(np.uint64(size + 1)):
            j = whole[k]
            past, low = places[k] - _F(np.int32(j)), running[j]
            part = (past * stretch[j] - drift[j]) * _F(running[j + one] - low)
            live[k] = alive[j] + past * (alive[j + one] - alive[j])
            if k:
                merged[n, k - one] = _F(low - earlier) + part - part_earlier
            earlier, part_earlier = low, part
        for k in range(size):
            cover = (live[k + 1] - live[k]) / (slope * (edges[k + 1] - edges[k]) + _F(1e-9))
            kept = _F(cover >= _F(_LEAST_COVER))
            merged[n, k], covers[n, k] = max(merged[n, k], _F(0)) * kept, cover * kept
