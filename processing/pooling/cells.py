"""Samples that fall together are added up, in square cells a little smaller than a SPAD pitch.

A cell holds Σw, Σw·value, Σw·y and Σw·x, with w = trust/σ². The first two are linear in the photons. The
last two keep the centroid, so that a cell's point lies where its photons came from. Lengths are in pitches.
"""

import numpy as np

from flimfuse.registration.displacement import kernel

CELL = 0.75  # finer cells cost the upsampler more points and gain little; no still pixel lies on an edge
TILE = 4  # cells on a side of the squares that are kept or forgotten together
WEIGHT, VALUE, Y, X = range(4)
_PER_PITCH, _HALF = np.float32(1 / CELL), np.float32(0.5)


def tile_shape(field: tuple[int, int]) -> tuple[int, int]:
    """How many tiles cover a field."""
    return int((field[0] / CELL + 0.5) / TILE) + 1, int((field[1] / CELL + 0.5) / TILE) + 1


@kernel
def weigh(sums: np.ndarray, value: np.ndarray, std: np.ndarray, trust: np.ndarray) -> None:
    """Add each known sample's w and w·value to its pixel of ``sums``, which is (2, row, column)."""
    for i in range(len(value)):
        weights, values = sums[WEIGHT, i], sums[VALUE, i]
        for j in range(len(weights)):
            weight = trust[i, j] / (std[i, j] * std[i, j])
            weighted = weight * value[i, j]
            known = np.isfinite(weighted)
            weights[j] += weight if known else np.float32(0)
            values[j] += weighted if known else np.float32(0)


@kernel
def add(cells: np.ndarray, places: np.ndarray, sums: np.ndarray, edge: np.ndarray) -> None:
    """Add each pixel's ``sums`` to its cell, if it lies between the origin and the field's far ``edge``."""
    flat, height, width = cells.ravel(), edge[0], edge[1]
    stride, limit = np.int32(cells.shape[1]), np.float32(-CELL / 2)
    index = np.empty(sums.shape[2], np.int32)
    for i in range(sums.shape[1]):
        ys, xs, weights, values = places[0, i], places[1, i], sums[WEIGHT, i], sums[VALUE, i]
        for j in range(len(index)):  # apart from the adding, so that it is vectorised
            y, x = ys[j], xs[j]
            inside = (limit < y) & (y < height) & (limit < x) & (x < width)
            cell = np.int32(y * _PER_PITCH + _HALF) * stride + np.int32(x * _PER_PITCH + _HALF)
            index[j] = 4 * cell if inside else -1
        for j in range(len(index)):
            if index[j] >= 0:
                at, weight, value, y, x = np.uint32(index[j]), weights[j], values[j], ys[j], xs[j]
                flat[at + WEIGHT] += weight
                flat[at + VALUE] += value
                flat[at + Y] += weight * y
                flat[at + X] += weight * x


@kernel
def kept_band(cells: np.ndarray, keep: np.ndarray, band: int) -> np.ndarray:
    """One row of tiles of ``cells`` (age, y, x, sum), with the ages added in their shares ``keep``."""
    total = np.zeros((TILE, 4 * cells.shape[2]), np.float32)
    shares = np.empty(total.shape[1], np.float32)
    for age in range(len(cells)):
        for k in range(len(shares)):
            shares[k] = keep[age, band, np.uint32(k) // np.uint32(4 * TILE)]
        for i in range(TILE):
            row, into = cells[age, TILE * band + i].ravel(), total[i]
            for k in range(len(shares)):
                into[k] += shares[k] * row[k]
    return total.reshape(-1, 4)


@kernel
def points(
    cells: np.ndarray, keep: np.ndarray, pitch: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The value, standard error and (y, x), from pixel 0 to ``last``, of each cell that keeps anything."""
    most, count = cells.shape[1] * cells.shape[2], np.uint64(0)
    value, std, place = (
        np.empty(most, np.float32),
        np.empty(most, np.float32),
        np.empty((most, 2), np.float32),
    )
    for band in range(keep.shape[1]):
        row = kept_band(cells, keep, band)
        for j in range(len(row)):
            variance = np.float32(1) / row[j, WEIGHT]
            value[count], std[count] = row[j, VALUE] * variance, np.sqrt(variance)
            for axis in range(2):
                centroid = row[j, Y + axis] * variance * pitch[axis]
                place[count, axis] = min(max(centroid, np.float32(0)), last[axis])
            count += np.uint64(row[j, WEIGHT] > 0)
    return value[:count], std[:count], place[:count]
