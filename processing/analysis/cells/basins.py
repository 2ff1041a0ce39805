"""Parting cells that touch: a watershed on the distance from the walls, whose shallow basins are joined."""

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from flimfuse.core.kernels import inlined, kernel
from flimfuse.processing.analysis.cells.shapes import Shapes, borders

_NECK = 0.92  # two basins are two cells if the pass between them is under this share of the lower peak
_THINNEST = 0.12  # of a diameter: a basin whose middle is nearer to a wall is part of its neighbour
_SMALLEST = 0.12  # of a cell's area: a smaller object is debris
_GAIN = 0.03  # in fullness, for which two parts are joined. Two discs that touch lose 0.1
_REJOININGS = 2  # rounds, in each of which a part is joined to one other
_ROUNDING = 0.03  # of a diameter: the blur that takes the pixels' steps out of the distance


def split_cells(lit: np.ndarray, walls: np.ndarray, diameter: float) -> np.ndarray:
    """The labels, from 1 without a gap, of the cells that cover the ``lit`` pixels."""
    inward, outward = (
        cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5).clip(max=sum(lit.shape))
        for side in (~walls, walls)
    )
    depth = cv2.GaussianBlur(inward - outward, (0, 0), _ROUNDING * diameter)
    basins, peaks = _watershed(depth, lit)
    cells = _joined(basins, depth, peaks, _THINNEST * diameter).take(basins)
    for _ in range(_REJOININGS):
        cells = _rejoined(cells)
    kept = np.append(False, Shapes.of(cells).area >= _SMALLEST * np.pi / 4 * diameter**2)
    return (np.cumsum(kept, dtype=np.int32) * kept).take(cells)


def _rejoined(cells: np.ndarray) -> np.ndarray:
    """Two neighbours are one cell, such as a nucleus and its cytoplasm, if their union is fuller."""
    shapes, labels = Shapes.of(cells), np.arange(cells.max() + 1, dtype=np.int32)
    first, second = np.sort(cells.take(borders(cells)) - 1, axis=0).astype(np.int64)
    first, second = np.divmod(np.unique(first * len(labels) + second), len(labels))
    union, weighted = shapes.unions(first, second), shapes.area * shapes.fullness
    gain = union.fullness - (weighted[first] + weighted[second]) / union.area
    better, joined = np.flatnonzero(gain > _GAIN), set[int]()
    for pair in better[np.argsort(-gain[better])]:
        if joined.isdisjoint(both := (first[pair], second[pair])):
            joined.update(both)
            labels[both[1] + 1] = both[0] + 1
    return labels.take(cells)


def _watershed(depth: np.ndarray, lit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The basins, from 1, and each label's peak. A pixel joins its highest neighbour, unless that is lower.

    This takes far less time than flooding from the peaks.
    """
    ground = np.pad(np.where(lit, depth, -np.inf).astype(np.float32), 1, constant_values=-np.inf)
    basins, heights = _climbed(ground.ravel(), ground.shape[1])
    return basins.reshape(ground.shape)[1:-1, 1:-1].copy(), heights


@kernel
def _climbed(ground: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A forest in which each pixel is joined to the one uphill. A tree's first pixel is its root."""
    parent, basins, count = np.arange(len(ground)), np.zeros(len(ground), np.int32), 0
    heights = np.full(len(ground) + 1, -np.inf)
    for at in range(len(ground)):
        if ground[at] > -np.inf:
            uphill = at
            for step in (-width - 1, -width + 1, width - 1, width + 1, -width, width, -1, 1):
                if ground[at + step] >= ground[uphill]:
                    uphill = at + step
            own, other = _root(parent, at), _root(parent, uphill)
            parent[max(own, other)] = min(own, other)
    for at in range(len(ground)):
        if ground[at] > -np.inf:
            root = _root(parent, at)
            count += root == at
            basins[at] = count if root == at else basins[root]
            heights[basins[at]] = max(heights[basins[at]], ground[at])
    heights[0] = 0
    return basins, heights[: count + 1].copy()


@inlined
def _root(parent: np.ndarray, at: int) -> int:
    while parent[at] != at:
        parent[at] = parent[parent[at]]
        at = parent[at]
    return at


def _joined(basins: np.ndarray, depth: np.ndarray, heights: np.ndarray, lowest: float) -> np.ndarray:
    """The basin that stands for each one's cell. Passes are taken from the highest down."""
    first, second = borders(basins)
    passes = np.minimum(depth.take(first), depth.take(second))
    pairs = np.sort([basins.take(first), basins.take(second)], axis=0).astype(np.int64)
    order = np.argsort(-passes, kind="stable")
    highest = order[np.sort(np.unique((pairs[0] * len(heights) + pairs[1])[order], return_index=True)[1])]
    cells, peak = DisjointSet(range(len(heights))), heights.tolist()
    for a, b, height in zip(*pairs[:, highest].tolist(), passes[highest].tolist(), strict=True):
        lower, higher = sorted((peak[cells[a]], peak[cells[b]]))
        if height > _NECK * lower or lower < lowest:
            cells.merge(a, b)
            peak[cells[a]] = higher
    return np.array([cells[basin] for basin in range(len(heights))])
