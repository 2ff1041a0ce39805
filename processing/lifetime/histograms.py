"""The loops that read a cube.

They take its bytes and the size of one count, so that one compiled version serves every type of count.
"""

import numpy as np

from flimfuse.processing.lifetime.kernels import kernel

LEAST_COVER = 0.8


def as_bytes(counts: np.ndarray) -> tuple[np.ndarray, int]:
    """Contiguous (pixel, bin) counts as read-only bytes, and the size of a count."""
    raw = counts.view(np.uint8)
    raw.flags.writeable = False
    return raw, counts.itemsize


@kernel
def add_up(raw: np.ndarray, size: int, pooled: np.ndarray) -> None:
    """Add the histograms of up to 65,536 pixels to ``pooled``."""
    narrow = np.zeros(len(pooled), np.uint32)
    if size == 1:
        _add_rows(raw, narrow)
    elif size == 2:
        _add_rows(raw.view(np.uint16), narrow)
    else:
        _add_rows(raw.view(np.uint32), pooled)
    for k in range(len(pooled)):
        pooled[k] += narrow[k]


@kernel
def _add_rows(counts: np.ndarray, pooled: np.ndarray) -> None:
    for i in range(counts.shape[0]):
        for k in range(counts.shape[1]):
            pooled[k] += counts[i, k]


@kernel
def project(raw: np.ndarray, size: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Each pixel's histogram times each of the two rows of ``weights``, into ``out`` (pixel, 2)."""
    if size == 1:
        _project_rows(raw, weights, out)
    elif size == 2:
        _project_rows(raw.view(np.uint16), weights, out)
    else:
        _project_rows(raw.view(np.uint32), weights, out)


@kernel
def _project_rows(counts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for i in range(counts.shape[0]):
        first = second = np.float32(0)
        for k in range(counts.shape[1]):
            value = np.float32(counts[i, k])
            first += value * weights[0, k]
            second += value * weights[1, k]
        out[i, 0], out[i, 1] = first, second


@kernel
def _running_sum(counts: np.ndarray, pixel: int, first: int, out: np.ndarray) -> None:
    total = np.int64(0)
    start = np.uint64(first)
    for k in range(np.uint64(len(out) - 2)):
        total += np.int64(counts[pixel, start + k])
        out[k + np.uint64(1)] = total
    out[-1] = total


@kernel
def gather(
    raw: np.ndarray,
    size: int,
    first: int,
    pixels: np.ndarray,
    clocks: np.ndarray,
    edges: np.ndarray,
    drift: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Counts between ``edges``, which lie at ``clocks[i, 0] + clocks[i, 1] * edges`` in pixel i's bins.

    Bins are counted from ``first``, and a bin that an edge cuts is shared out. ``drift`` is how far each of
    them lies from its even place; its length says how many there are.
    """
    span = len(drift) - 1
    running = np.zeros(span + 2, np.int64)
    whole = np.empty(len(edges), np.uint32)
    part = np.empty(len(edges))
    narrow, wide = raw[:0], raw[:0]
    if size == 2:
        narrow = raw
    elif size == 4:
        wide = raw
    words, longs = _reread(narrow, 2).view(np.uint16), _reread(wide, 4).view(np.uint32)
    uneven = np.any(drift != 0)
    for i in range(len(pixels)):
        if size == 1:
            _running_sum(raw, pixels[i], first, running)
        elif size == 2:
            _running_sum(words, pixels[i], first, running)
        else:
            _running_sum(longs, pixels[i], first, running)
        offset, slope = clocks[i, 0], clocks[i, 1]
        for k in range(len(edges)):
            part[k] = min(max(offset + slope * edges[k], 0.0), span)
        if uneven:
            for k in range(len(edges)):
                part[k] = min(max(part[k] - drift[np.uint32(part[k] + 0.5)], 0.0), span)
        for k in range(len(edges)):
            whole[k] = np.int32(part[k])
            part[k] -= np.int32(part[k])
        before = 0.0
        for k in range(len(edges)):
            low = running[whole[k]]
            so_far = low + part[k] * (running[whole[k] + np.uint32(1)] - low)
            if k:
                counts[i, np.uint32(k - 1)] = so_far - before
            before = so_far


@kernel
def _reread(raw: np.ndarray, size: int) -> np.ndarray:
    """``raw``, with rows that a type of this size divides even if there are none."""
    return raw.reshape(len(raw), raw.shape[1] if len(raw) else size)


@kernel
def coverage(
    clocks: np.ndarray, edges: np.ndarray, alive: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> None:
    """The live share of each gathered bin, given the running sum ``alive`` of live bins.

    A bin that is cut by much is dropped, counts and all, since a decay is not flat across it.
    """
    span = len(alive) - 2
    holes = alive[-1] < span
    for i in range(len(clocks)):
        offset, slope = clocks[i, 0], clocks[i, 1]
        for k in range(len(edges) - 1):
            start, stop = offset + slope * edges[k], offset + slope * edges[k + 1]
            live = min(stop, span) - max(start, 0.0)
            out[i, k] = live / max(stop - start, 1e-9)
        if holes:
            for k in range(len(edges) - 1):
                start, stop = offset + slope * edges[k], offset + slope * edges[k + 1]
                out[i, k] = (_at(alive, stop) - _at(alive, start)) / max(stop - start, 1e-9)
        for k in range(len(edges) - 1):
            kept = np.float32(out[i, k] >= LEAST_COVER)
            out[i, k] = abs(out[i, k]) * kept
            counts[i, k] *= kept


@kernel
def _at(running: np.ndarray, place: float) -> float:
    place = min(max(place, 0.0), len(running) - 2)
    whole = int(place)
    return running[whole] + (place - whole) * (running[whole + 1] - running[whole])


@kernel
def steepest_rise(counts: np.ndarray, short: int, long: int, penalty: np.ndarray) -> np.ndarray:
    """Each row's fractional edge, counted from ``long``, with most photons after it and fewest before."""
    best, size = np.zeros(len(counts)), len(penalty)
    running, steps = np.zeros(counts.shape[1] + 1, np.float32), np.empty(size, np.float32)
    at, soon, late, just = (
        running[long:],
        running[long + short :],
        running[2 * long :],
        running[long - short :],
    )
    for i in range(len(counts)):
        total = np.float32(0)
        for k in range(counts.shape[1]):
            total += counts[i, k]
            running[k + 1] = total
        for j in range(size):
            steps[j] = soon[j] + just[j] + late[j] + running[j] - np.float32(4) * at[j] - penalty[j]
        top, highest = 1, steps[1]
        for j in range(2, size - 1):
            top, highest = j if steps[j] > highest else top, max(highest, steps[j])
        bend = 2 * highest - steps[top - 1] - steps[top + 1]
        best[i] = top + min(max((steps[top + 1] - steps[top - 1]) / (2 * max(bend, 1e-9)), -0.5), 0.5)
    return best
