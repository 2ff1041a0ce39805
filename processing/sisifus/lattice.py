"""Sums over the samples near each place, taken on a lattice of nodes about as fine as the sensor.

Each sample belongs to its nearest node. Neighbourhoods are then filters on small images, whatever the
samples' number and arrangement.
"""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from flimfuse.core.kernels import finite_kernel, inlined
from flimfuse.processing.sisifus.geometry import Geometry

CELLS = 1.0, 1.4  # in spacings: a finer lattice would be partly empty, and a coarser one would merge samples
REACH = 2.4  # in σ: a Gaussian window ends where it has fallen to a twentieth
NEIGHBOURS = 0.85  # in spacings: the window that holds a sample's eight neighbours
OWN_SHARE = 1e-3  # what a node counts for in its neighbours' mean, which matters only if it has none


class Lattice:
    """Nodes every ``cell`` pixels from (0, 0) to past the image's far edges, under samples at ``points``."""

    def __init__(self, geometry: Geometry, points: np.ndarray, cell: int | None = None) -> None:
        self.cell = cell or max(round(np.clip(geometry.pitch, *np.multiply(CELLS, geometry.spacing))), 1)
        self.shape = (geometry.shape[0] - 1) // self.cell + 2, (geometry.shape[1] - 1) // self.cell + 2
        self.spacing = max(geometry.spacing, self.cell)
        self._points, self.nodes = points, nearest(points, self.cell, self.shape[1])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum of the samples' ``values`` at each node."""
        return sums_by(self.nodes, values.astype(np.float32, copy=False), self.shape)

    def spread(self, rows: np.ndarray) -> np.ndarray:
        """Each row of the samples' values shared bilinearly among the four nodes around them: (row, y, x)."""
        return _spread(rows, self._points, self.cell, self.shape)

    def at_samples(self, plane: np.ndarray) -> np.ndarray:
        """The value of each sample's node."""
        return _taken(plane.ravel(), self.nodes)

    def window(self, plane: np.ndarray, width: float, out: np.ndarray | None = None) -> np.ndarray:
        """``plane`` summed under a Gaussian of height 1 whose σ is ``width`` spacings."""
        taps = _gaussian(width * self.spacing / self.cell)
        return cv2.sepFilter2D(plane, -1, taps, taps, dst=out, borderType=cv2.BORDER_CONSTANT)

    def neighbour_mean(self, weight: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """What gives the weighted mean of some values around each sample, without those at its own node."""

        def others(values: np.ndarray) -> np.ndarray:
            own = self.sums(values)
            return self.at_samples(cv2.scaleAdd(own, OWN_SHARE - 1, self.window(own, NEIGHBOURS)))

        norm = 1 / (others(weight) + 1e-30)
        return lambda values: others(weight * values) * norm


@lru_cache(maxsize=32)
def _gaussian(sigma: float) -> np.ndarray:
    reach = max(round(REACH * sigma), 1)
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)


def pixels(shape: tuple[int, ...]) -> np.ndarray:
    """The (y, x) of every pixel of an image, as a list of points."""
    return np.ascontiguousarray(np.indices(shape, np.float32).reshape(2, -1).T)


@finite_kernel
def nearest(points: np.ndarray, cell: int, width: int) -> np.ndarray:
    """The flat index of the node nearest to each point, in rows of ``width`` nodes, ``cell`` apart."""
    nodes, scale, half = np.empty(len(points), np.uint32), np.float32(1 / cell), np.float32(0.5)
    for i in range(len(points)):
        nodes[i] = np.int32(points[i, 0] * scale + half) * width + np.int32(points[i, 1] * scale + half)
    return nodes


@finite_kernel
def sums_by(index: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A plane with the sum of the ``values`` at each flat ``index``."""
    totals = np.zeros(shape[0] * shape[1], np.float32)
    for i in range(len(index)):
        totals[index[i]] += values[i]
    return totals.reshape(shape)


@finite_kernel
def _taken(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """As ``take``, whose checks cost three times as much."""
    taken = np.empty(len(index), np.float32)
    for i in range(len(index)):
        taken[i] = values[index[i]]
    return taken


@finite_kernel
def _spread(rows: np.ndarray, points: np.ndarray, cell: int, shape: tuple[int, int]) -> np.ndarray:
    planes = np.zeros((len(rows), shape[0] * shape[1]), np.float32)
    right, down, one = np.uint64(1), np.uint64(shape[1]), np.float32(1)
    for i in range(len(points)):
        node, y, x = _corner(points, i, cell, shape[1])
        for p in range(len(rows)):
            above, below = rows[p, i] * (one - y), rows[p, i] * y
            planes[p, node] += above * (one - x)
            planes[p, node + right] += above * x
            planes[p, node + down] += below * (one - x)
            planes[p, node + down + right] += below * x
    return planes.reshape(len(rows), *shape)


@inlined
def _corner(points: np.ndarray, i: int, cell: int, width: int) -> tuple:
    """The flat index of the node before point ``i``, and the point's distance past it along y and x."""
    y, x = points[i, 0] * np.float32(1 / cell), points[i, 1] * np.float32(1 / cell)
    return np.uint64(np.int32(y) * width + np.int32(x)), y - np.floor(y), x - np.floor(x)


@finite_kernel
def read(planes: np.ndarray, points: np.ndarray, cell: int) -> np.ndarray:
    """Each of the ``planes``, whose nodes are ``cell`` pixels apart, read bilinearly at ``points``."""
    rows, flat = np.empty((len(planes), len(points)), np.float32), planes.reshape(len(planes), -1)
    for p in range(len(planes)):
        for i in range(len(points)):
            node, y, x = _corner(points, i, cell, planes.shape[2])
            right, down = np.uint64(x > 0), np.uint64(planes.shape[2] * (y > 0))  # never beyond the last node
            above = flat[p, node] + x * (flat[p, node + right] - flat[p, node])
            below = flat[p, node + down] + x * (flat[p, node + down + right] - flat[p, node + down])
            rows[p, i] = above + y * (below - above)
    return rows
