"""The loops that read a cube, as (pixel, bin) counts."""

from typing import Any, NamedTuple

import numpy as np

from flimfuse.core.kernels import kernel
from flimfuse.processing.lifetime.running_sum import LANES, accumulate

_F: Any = np.float32
_LEAST_COVER = 0.8  # a decay is not flat across a merged bin, so one that is cut by more is dropped whole


class Cuts(NamedTuple):
    """Where edges fall among each pixel's own bins, as (pixel, edge), and the live share between them.

    With the running sum R of a pixel's counts, those before an edge are R[j] + part · (R[j + 1] − R[j]), for
    the ``whole`` bins j before it.
    """

    whole: np.ndarray
    part: np.ndarray
    cover: np.ndarray


@kernel
def add_up(counts: np.ndarray, pooled: np.ndarray, totals: np.ndarray) -> None:
    """Add each bin's counts to ``pooled`` and each pixel's to ``totals``, which are of one integer type."""
    for i in range(counts.shape[0]):
        total = totals[i]
        for k in range(counts.shape[1]):
            pooled[k] += counts[i, k]
            total += counts[i, k]
        totals[i] = total


def cuts_at(edges: np.ndarray, clocks: np.ndarray, live: np.ndarray, widths: np.ndarray) -> Cuts:
    """An edge lies at the place clocks[0] + clocks[1] · edge in a pixel's bins, which have these ``widths``.

    Of a bin of the width w that starts d late, the part (f − d) / w lies before the place j + f.
    """
    (first, last), size = np.flatnonzero(live)[[0, -1]].tolist(), (clocks.shape[1], len(edges))
    widths, live = np.append(widths, [1, 1]), np.append(live, [0, 0])
    table = np.cumsum(live) - live, live / widths, live * (np.cumsum(widths - 1) - widths + 1) / widths
    whole = np.empty(size, np.promote_types(np.min_scalar_type(len(live)), np.uint16))
    cuts = Cuts(whole, np.empty(size, _F), np.empty((size[0], size[1] - 1), _F))
    _locate(edges.round(6).astype(_F), clocks.astype(_F), np.array(table, _F), first, last + 1, *cuts)
    return cuts


@kernel
def _locate(
    edges: np.ndarray,
    clocks: np.ndarray,
    table: np.ndarray,
    first: int,
    stop: int,
    whole: np.ndarray,
    part: np.ndarray,
    cover: np.ndarray,
) -> None:
    """The table holds the running sum of live bins, and their 1 / w and d / w."""
    for n in range(len(whole)):
        before = _F(0)
        for k in range(len(edges)):
            place = min(max(clocks[0, n] + clocks[1, n] * edges[k], _F(first)), _F(stop))
            j, past = np.uint32(np.int32(place)), place - np.floor(place)
            whole[n, k], part[n, k] = j, past * table[1, j] - table[2, j]
            live = table[0, j] + past * (table[0, j + np.uint32(1)] - table[0, j])
            if k:
                share = (live - before) / (clocks[1, n] * (edges[k] - edges[k - 1]) + _F(1e-9))
                cover[n, k - 1] = share if share >= _F(_LEAST_COVER) else _F(0)
            before = live


@kernel
def gather(counts: np.ndarray, pixels: np.ndarray, cuts: tuple, running: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with the counts between the pixels' ``Cuts``. ``running`` is scratch."""
    (whole, part, cover), bins, one = cuts, counts.shape[1], np.uint64(1)
    for n in range(len(pixels)):
        accumulate(counts, pixels[n], running)  # type: ignore[call-arg]  # numba adds the first
        pixel, total = np.uint64(pixels[n]), running[bins - bins % LANES]
        for k in range(np.uint64(bins - bins % LANES), np.uint64(bins)):
            running[k + one] = total = total + counts[pixel, k]
        j = np.uint64(whole[n, 0])
        before, taken = np.int64(running[j]), part[n, 0] * _F(np.int64(running[j + one] - running[j]))
        for k in range(out.shape[1]):
            j = np.uint64(whole[n, k + 1])
            after = np.int64(running[j])
            more = part[n, k + 1] * _F(np.int64(running[j + one]) - after)
            out[n, k], before, taken = _F(after - before) + (more - taken), after, more
    for n in range(len(pixels)):
        for k in range(out.shape[1]):
            out[n, k] = max(out[n, k], _F(0)) if cover[n, k] > 0 else _F(0)
