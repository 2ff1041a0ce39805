"""Forgetting the frames beyond a change of lifetime.

Samples are compared with the mean of their own cell, r = w·(value − mean), so that fine structure that moves
past the pixels is not taken for a change. In squares of several sizes, the frames on the two sides of each
moment are compared by

    z = (Σr₁/Σw₁ − Σr₂/Σw₂) / √(V₁/(Σw₁)² + V₂/(Σw₂)²)

V is Σw, or the samples' own scatter where that is greater. The span of frames grows outwards from the present
until it holds a significant z, and is then cut at the greatest.
"""

import cv2
import numpy as np

from flimfuse.core.kernels import kernel
from flimfuse.processing.pooling.cells import VALUE, WEIGHT, Landed

SIGNIFICANT = 5.0  # standard errors: a full-size frame, with 250,000 tests, seldom has a false alarm
CERTAIN = 6.5  # the same where a false alarm costs a whole frame's fit, and not a few tiles' photons
SQUARES = 1, 3, 5  # tiles on a side: a vesicle, a part of a cell, a cell. Wider ones reach its neighbours
_MARGIN = max(SQUARES) // 2
_AROUND = np.ones((3, 3), np.uint8)


def unchanged(
    batches: list[Landed], cells: np.ndarray, keep: np.ndarray, now: int, significant: float = SIGNIFICANT
) -> np.ndarray:
    """For each (age, y, x) of tiles: 0 beyond a change and beside one, rising to 1 away from it."""
    tiles = np.zeros((*keep.shape, 4), np.float32)
    for age, samples, _, indices in batches:
        _add_residuals(tiles[age].ravel(), cells.ravel(), samples, indices)
    sums = np.zeros((len(keep), 4, keep.shape[1] + _MARGIN, keep.shape[2]), np.float32)
    for k, share in enumerate(2 * [keep] + 2 * [keep**2]):
        np.multiply(tiles[..., k], share, out=sums[:, k, :-_MARGIN])
    steady = np.ones(keep.shape, np.uint8)
    for side in SQUARES:
        planes, taps = sums.reshape(-1, keep.shape[2]), np.ones(side)  # the planes' margins keep them apart
        squares = (
            planes if side == 1 else cv2.sepFilter2D(planes, -1, taps, taps, borderType=cv2.BORDER_CONSTANT)
        )
        _cut(steady.reshape(len(keep), -1), _running(squares.reshape(*sums.shape[:2], -1)), now, significant)
    if steady.all():
        return np.ones_like(keep)
    wider = [cv2.erode(age, _AROUND).astype(np.float32) for age in steady]
    return np.stack([age * cv2.blur(age, _AROUND.shape) for age in wider])


@kernel
def _add_residuals(tiles: np.ndarray, cells: np.ndarray, sums: np.ndarray, indices: np.ndarray) -> None:
    """Add each sample's w, r, w² and r² to its tile."""
    for n in range(sums.shape[1]):
        cell, tile, weight = indices[0, n], np.uint64(4) * indices[1, n], sums[0, n]
        residual = sums[1, n] - weight * cells[cell + VALUE] / (cells[cell + WEIGHT] + np.float32(1e-30))
        for k, term in enumerate((weight, residual, weight * weight, residual * residual)):
            tiles[tile + np.uint64(k)] += term


@kernel
def _running(sums: np.ndarray) -> np.ndarray:
    """Σw, Σr and V of all the ages before each moment, as (sum, moment, tile)."""
    running = np.zeros((3, len(sums) + 1, sums.shape[2]), np.float32)
    for age in range(len(sums)):
        for n in range(sums.shape[2]):
            w, r, ww, rr = sums[age, 0, n], sums[age, 1, n], sums[age, 2, n], sums[age, 3, n]
            scatter = rr - ww * (r / (w + np.float32(1e-30))) ** 2
            running[0, age + 1, n] = running[0, age, n] + w
            running[1, age + 1, n] = running[1, age, n] + r
            running[2, age + 1, n] = running[2, age, n] + max(scatter, w)
    return running


@kernel
def _cut(steady: np.ndarray, running: np.ndarray, now: int, significant: float) -> None:
    """Clear the (age, tile) of ``steady`` beyond a change."""
    ages, tiles = steady.shape
    weight, residual, variance = running[0], running[1], running[2]
    start, stop = now, now + 1
    while stop - start < ages:
        start, stop = max(start - 1, 0), min(stop + 1, ages)
        greatest, change = np.zeros(tiles, np.float32), np.zeros(tiles, np.int32)
        greatest[:] = significant**2
        for cut in range(start + 1, stop):
            for n in range(tiles):
                before, after = weight[cut, n] - weight[start, n], weight[stop, n] - weight[cut, n]
                step = (residual[cut, n] - residual[start, n]) / before
                step -= (residual[stop, n] - residual[cut, n]) / after
                noise = (variance[cut, n] - variance[start, n]) / (before * before)
                noise += (variance[stop, n] - variance[cut, n]) / (after * after)
                found = step * step > greatest[n] * noise  # never for an empty side, which gives NaN
                greatest[n] = step * step / noise if found else greatest[n]
                change[n] = cut if found else change[n]
        for tile in range(tiles):
            cut = int(change[tile])
            for age in range(cut) if cut <= now else range(cut, ages):
                steady[age, tile] = 0
                for part in range(3):  # what is cut off weighs nothing from here on
                    running[part, age if age < now else age + 1, tile] = running[part, cut, tile]
