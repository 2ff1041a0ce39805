"""Samples that fall together are added up, in square cells a little smaller than a SPAD pitch.

A cell holds Σw, Σw·value, Σw·y and Σw·x, with w = trust/σ². The first two are linear in the photons. The
last two keep the centroid, so that a cell's point lies where its photons came from. Lengths are in pitches.
"""

from typing import NamedTuple

import numpy as np

from flimfuse.core.kernels import kernel

CELL = 0.75  # finer cells cost the upsampler more points and gain little; no still pixel lies on an edge
TILE = 4  # cells on a side of the squares that are kept or forgotten together
WEIGHT, VALUE, Y, X = (np.uint32(n) for n in range(4))
_PER_PITCH, _HALF = np.float32(1 / CELL), np.float32(0.5)


class Landed(NamedTuple):
    """Samples of one ``age``: their ``sums`` Σw and Σw·value, ``places`` (y, x), and (cell, tile) indices."""

    age: int
    sums: np.ndarray
    places: np.ndarray
    indices: np.ndarray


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


def landed(age: int, sums: np.ndarray, places: np.ndarray, edge: np.ndarray, across: int) -> Landed:
    """Samples beyond the origin or the field's far ``edge`` lose their weight. A row has tiles ``across``."""
    sums, places = sums.reshape(2, -1), places.reshape(2, -1)
    return Landed(age, sums, places, _indices(sums, places, edge, across))


def added(batches: list[Landed], keep: np.ndarray) -> np.ndarray:
    """The cells, as (cell, sum), with each sample in the share that ``keep`` has for its (age, y, x)."""
    cells = np.zeros((TILE**2 * keep[0].size, 4), np.float32)
    for age, *samples in batches:
        _add(cells.ravel(), keep[age].ravel(), *samples)
    return cells


@kernel
def _indices(sums: np.ndarray, places: np.ndarray, edge: np.ndarray, across: int) -> np.ndarray:
    indices, height, width = np.empty(places.shape, np.uint32), edge[0], edge[1]
    tiles, limit, zero = np.uint32(across), np.float32(-CELL / 2), np.float32(0)
    ys, xs, weights, values, cell, tile = places[0], places[1], sums[0], sums[1], indices[0], indices[1]
    for n in range(len(ys)):
        inside = (limit < ys[n]) & (ys[n] < height) & (limit < xs[n]) & (xs[n] < width)
        y = np.uint32(np.int32(ys[n] * _PER_PITCH + _HALF if inside else zero))
        x = np.uint32(np.int32(xs[n] * _PER_PITCH + _HALF if inside else zero))
        cell[n] = np.uint32(4) * (y * np.uint32(TILE) * tiles + x)
        tile[n] = y // np.uint32(TILE) * tiles + x // np.uint32(TILE)
    for n in range(len(ys)):
        inside = (limit < ys[n]) & (ys[n] < height) & (limit < xs[n]) & (xs[n] < width)
        weights[n], values[n] = weights[n] if inside else zero, values[n] if inside else zero
    return indices


@kernel
def _add(
    cells: np.ndarray, keep: np.ndarray, sums: np.ndarray, places: np.ndarray, indices: np.ndarray
) -> None:
    for n in range(sums.shape[1]):
        at, share = indices[0, n], keep[indices[1, n]]
        weight, value, y, x = share * sums[0, n], share * sums[1, n], places[0, n], places[1, n]
        cells[at + WEIGHT] += weight
        cells[at + VALUE] += value
        cells[at + Y] += weight * y
        cells[at + X] += weight * x


@kernel
def points(cells: np.ndarray, pitch: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, ...]:
    """The value, standard error and (y, x), from pixel 0 to ``last``, of each cell that holds anything."""
    held, count = np.empty(len(cells), np.uint32), np.uint64(0)
    for n in range(len(cells)):
        held[count] = n
        count += np.uint64(cells[n, WEIGHT] > 0)
    value, std = np.empty(count, np.float32), np.empty(count, np.float32)
    place = np.empty((count, np.uint64(2)), np.float32)
    for n in range(len(value)):
        variance = np.float32(1) / cells[held[n], WEIGHT]
        value[n], std[n] = cells[held[n], VALUE] * variance, np.sqrt(variance)
        for axis in range(2):
            centroid = cells[held[n], Y + axis] * variance * pitch[axis]
            place[n, axis] = min(max(centroid, np.float32(0)), last[axis])
    return value, std, place
