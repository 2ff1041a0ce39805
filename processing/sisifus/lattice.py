"""Sums over the samples near each place, taken on a coarse lattice of nodes."""

from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.processing.sisifus.compute import inlined, kernel
from flimfuse.processing.sisifus.layout import Layout


@dataclass(frozen=True)
class Lattice:
    """Nodes every ``cell`` pixels from (0, 0), reaching past the image's far edges."""

    cell: int
    shape: tuple[int, int]
    spacing: float

    @classmethod
    def under(cls, layout: Layout) -> "Lattice":
        """A lattice about as fine as the samples. Its ``spacing`` is theirs, in nodes."""
        cell = max(round(max(layout.pitch, 0.7 * layout.spacing)), 1)
        height, width = ((side - 1) // cell + 2 for side in layout.shape)
        return cls(cell, (height, width), layout.spacing / cell)

    def spread(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each row of values at ``points`` shared among the four nodes around them: (row, y, x)."""
        return _spread(points / np.float32(self.cell), rows, *self.shape)

    def window(self, planes: np.ndarray, width: float) -> np.ndarray:
        """Each plane summed under a Gaussian of height 1 whose σ is ``width`` sample spacings."""
        taps = self._taps(width)
        out = np.empty_like(planes)
        for plane, summed in zip(planes, out, strict=True):
            cv2.sepFilter2D(plane, -1, taps, taps, dst=summed, borderType=cv2.BORDER_CONSTANT)
        return out

    def to_pixels(self, plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A plane of nodes interpolated to every pixel of an image."""
        return read(plane[None].astype(np.float32), pixels(shape), self.cell).reshape(shape)

    def own_share(self, points: np.ndarray, width: float) -> np.ndarray:
        """The weight with which a point's value returns to it through spread, window and read."""
        taps = self._taps(width)
        offset = points / np.float32(self.cell)
        offset -= np.floor(offset)
        along = 1 - 2 * offset * (1 - offset) * (1 - taps[len(taps) // 2 + 1])
        return along[:, 0] * along[:, 1]

    def _taps(self, width: float) -> np.ndarray:
        sigma = width * self.spacing
        reach = max(round(2.7 * sigma), 1)
        return np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)


def pixels(shape: tuple[int, ...]) -> np.ndarray:
    """The (y, x) of every pixel of an image, as a list of points."""
    return np.ascontiguousarray(np.indices(shape, np.float32).reshape(2, -1).T)


def read(planes: np.ndarray, points: np.ndarray, cell: int = 1) -> np.ndarray:
    """Each of the ``planes``, whose nodes are ``cell`` pixels apart, interpolated at ``points``."""
    return _read(points / np.float32(cell), planes.reshape(len(planes), -1), planes.shape[2])


@inlined
def _corner(points: np.ndarray, i: int, width: int) -> tuple:
    """The flat index of the node before point ``i``, and the point's distance past it along y and x."""
    row, column = np.uint32(points[i, 0]), np.uint32(points[i, 1])
    node = np.uint64(row) * np.uint64(width) + np.uint64(column)
    return node, points[i, 0] - np.float32(row), points[i, 1] - np.float32(column)


@kernel
def _spread(points: np.ndarray, rows: np.ndarray, height: int, width: int) -> np.ndarray:
    planes, one = np.zeros((len(rows), height * width), np.float32), np.float32(1)
    right, down = np.uint64(1), np.uint64(width)
    for i in range(len(points)):
        node, y, x = _corner(points, i, width)
        for p in range(len(rows)):
            if y == 0 and x == 0:
                planes[p, node] += rows[p, i]
                continue
            planes[p, node] += rows[p, i] * (one - y) * (one - x)
            planes[p, node + right] += rows[p, i] * (one - y) * x
            planes[p, node + down] += rows[p, i] * y * (one - x)
            planes[p, node + down + right] += rows[p, i] * y * x
    return planes.reshape(len(rows), height, width)


@kernel
def _read(points: np.ndarray, planes: np.ndarray, width: int) -> np.ndarray:
    rows = np.empty((len(planes), len(points)), np.float32)
    for i in range(len(points)):
        node, y, x = _corner(points, i, width)
        right, down = (
            np.uint64(x > 0),
            np.uint64(width * (y > 0)),
        )  # a point on the last node reads no further
        for p in range(len(planes)):
            if y == 0 and x == 0:
                rows[p, i] = planes[p, node]
                continue
            above = planes[p, node] + x * (planes[p, node + right] - planes[p, node])
            below = planes[p, node + down] + x * (planes[p, node + down + right] - planes[p, node + down])
            rows[p, i] = above + y * (below - above)
    return rows
