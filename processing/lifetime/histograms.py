"""The loops that read a cube, as (pixel, bin) counts."""

from typing import Any

import numpy as np

from flimfuse.core.kernels import kernel
from flimfuse.processing.lifetime.running_sum import LANES, accumulate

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
    """Fill ``out`` with the counts between edges, and with the live share of that time. The rest is scratch.

    An edge lies at the place clocks[0] + clocks[1] · edge in a pixel's bins. With the running sum R, the
    counts before the place j + f are R[j] + (f − d) / w · (R[j + 1] − R[j]), for a bin of the width w that
    starts d late. The table holds the running sum of live bins, and their 1 / w and d / w.
    """
    (table, edges, first, stop), (merged, covers, running, low, high) = geometry, out
    size, bins, one, count = len(edges) - 1, counts.shape[1], np.uint32(1), low.dtype.type
    whole, cut, live = np.empty(size + 1, np.uint32), np.empty(size + 1, _F), np.empty(size + 1, _F)
    alive, stretch, drift = table[0], table[1], table[2]
    for n in range(len(pixels)):
        accumulate(counts, pixels[n], running)  # type: ignore[call-arg]  # numba adds the first
        pixel, total = np.uint64(pixels[n]), running[bins - bins % LANES]
        for k in range(np.uint64(bins - bins % LANES), np.uint64(bins)):
            running[k + one] = total = total + counts[pixel, k]
        offset, slope = clocks[0, n], clocks[1, n]
        for k in range(size + 1):
            live[k] = place = min(max(offset + slope * edges[k], _F(first)), _F(stop))
            whole[k], cut[k] = np.int32(place), place - np.floor(place)
        if alive[stop] < stop - first:
            for k in range(size + 1):
                live[k] = alive[whole[k]] + cut[k] * (alive[whole[k] + one] - alive[whole[k]])
        for k in range(size + 1):
            j = whole[k]  # Unsigned indices need no test for being negative.
            low[k], high[k], cut[k] = running[j], running[j + one], cut[k] * stretch[j] - drift[j]
        for k in range(size):
            cover = (live[k + 1] - live[k]) / (slope * (edges[k + 1] - edges[k]) + _F(1e-9))
            held = _F(count(low[k + 1] - low[k])) - cut[k] * _F(count(high[k] - low[k]))
            held += cut[k + 1] * _F(count(high[k + 1] - low[k + 1]))
            kept = _F(cover >= _F(_LEAST_COVER))
            merged[n, k], covers[n, k] = max(held, _F(0)) * kept, cover * kept
