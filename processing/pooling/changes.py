"""Forgetting the frames beyond a change of lifetime.

Samples are compared with the mean of their own cell, r = w·(value − mean), so that fine structure that moves
past the pixels is not taken for a change. In squares of several sizes, the frames on the two sides of each
moment are compared by

    z = (Σr₁/Σw₁ − Σr₂/Σw₂) / √(V₁/(Σw₁)² + V₂/(Σw₂)²)

V is Σw, or the cells' own scatter where that is greater. The span of frames grows outwards from the present
until it holds a significant z, and is then cut at the greatest.
"""

import cv2
import numpy as np

from flimfuse.processing.pooling.cells import TILE, VALUE, WEIGHT, kept_row
from flimfuse.registration.displacement import kernel

SIGNIFICANT = 4.7  # standard errors, at which about one test in 400,000 raises a false alarm
SQUARES = 1, 3, 7  # tiles on a side: a vesicle, a part of a cell, a cell
_AROUND = np.ones((3, 3), np.uint8)


def unchanged(cells: np.ndarray, keep: np.ndarray, now: int) -> np.ndarray:
    """For each (age, y, x) of tiles: 0 beyond a change and beside one, rising to 1 away from it."""
    sums = _residuals(cells, keep)
    steady = np.ones(keep.shape, np.uint8)
    for side in SQUARES:
        squares = cv2.boxFilter(
            sums.reshape(*keep.shape[1:], -1),
            -1,
            (side, side),
            normalize=False,
            borderType=cv2.BORDER_CONSTANT,
        )
        _cut(steady, squares.reshape(sums.shape), now, SIGNIFICANT)
    wider = [cv2.erode(age, _AROUND).astype(np.float32) for age in steady]
    return np.stack([age * cv2.blur(age, _AROUND.shape) for age in wider])


@kernel
def _residuals(cells: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Σw, Σr, Σw² and Σr² over each tile's cells, as (y, x, age, sum)."""
    sums = np.zeros((*keep.shape[1:], len(keep), 4), np.float32)
    for i in range(cells.shape[1]):
        total = kept_row(cells, keep, i)
        mean = total[:, VALUE] / np.maximum(total[:, WEIGHT], np.float32(1e-30))
        for age in range(len(keep)):
            for tile in range(keep.shape[2]):
                w = r = ww = rr = np.float32(0)
                share = keep[age, i // TILE, tile]
                for across in range(TILE):
                    j = np.uint32(TILE * tile + across)
                    weight = share * cells[age, i, j, WEIGHT]
                    residual = share * cells[age, i, j, VALUE] - weight * mean[j]
                    w, r, ww, rr = w + weight, r + residual, ww + weight * weight, rr + residual * residual
                for k, term in enumerate((w, r, ww, rr)):
                    sums[i // TILE, tile, age, k] += term
    return sums


@kernel
def _cut(steady: np.ndarray, sums: np.ndarray, now: int, significant: float) -> None:
    """Clear the ages of ``steady`` that lie beyond a change. The past and the future take turns to grow."""
    ages = len(steady)
    weight, residual, variance = np.zeros(ages + 1), np.zeros(ages + 1), np.zeros(ages + 1)  # running sums
    for i, j in np.ndindex(sums.shape[:2]):
        for age in range(ages):
            w, r, ww, rr = sums[i, j, age, 0], sums[i, j, age, 1], sums[i, j, age, 2], sums[i, j, age, 3]
            weight[age + 1], residual[age + 1] = weight[age] + w, residual[age] + r
            variance[age + 1] = variance[age] + (max(rr - ww * (r / w) ** 2, w) if w > 0 else 0)
        start, stop, earliest, latest = now, now + 1, 0, ages
        while start > earliest or stop < latest:
            back = stop == latest or (start > earliest and now - start < stop - now)
            start, stop = (start - 1, stop) if back else (start, stop + 1)
            greatest, change = significant**2, 0
            for cut in range(start + 1, now + 1) if back else range(now + 1, stop):
                before, after = weight[cut] - weight[start], weight[stop] - weight[cut]
                step = (residual[cut] - residual[start]) * after - (residual[stop] - residual[cut]) * before
                noise = (variance[cut] - variance[start]) * after**2
                noise += (variance[stop] - variance[cut]) * before**2
                if step**2 > greatest * noise > 0:
                    greatest, change = step**2 / noise, cut
            if change and back:
                start = earliest = change
            elif change:
                stop = latest = change
        if stop - start < ages:
            steady[:start, i, j] = steady[stop:, i, j] = 0
