"""Sums over the samples near each place, taken on a coarse lattice of nodes."""

from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.processing.sisifus.compute import kernel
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
        scaling = np.eye(2, 3) * self.cell
        return cv2.warpAffine(plane.astype(np.float32), scaling, shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    def own_share(self, points: np.ndarray, width: float) -> np.ndarray:
        """The weight with which a point's value returns to it through spread, window and read."""
        taps = self._taps(width)
        offset = np.modf(points / np.float32(self.cell))[0]
        along = 1 - 2 * offset * (1 - offset) * (1 - taps[len(taps) // 2 + 1])
        return along[:, 0] * along[:, 1]

    def _taps(self, width: float) -> np.ndarray:
        sigma = width * self.spacing
        reach = max(round(2.7 * sigma), 1)
        return np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)


def read(planes: np.ndarray, points: np.ndarray, cell: int = 1) -> np.ndarray:
    """Each of the ``planes``, whose nodes are ``cell`` pixels apart, interpolated at ``points``."""
    return _read(points / np.float32(cell), planes)


@kernel
def _spread(points: np.ndarray, rows: np.ndarray, height: int, width: int) -> np.ndarray:
    planes = np.zeros((len(rows), height, width), np.float32)
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        for row in range(int(y), int(np.ceil(y)) + 1):
            for column in range(int(x), int(np.ceil(x)) + 1):
                share = np.float32((1 - abs(y - row)) * (1 - abs(x - column)))
                for p in range(len(rows)):
                    planes[p, row, column] += share * rows[p, i]
    return planes


@kernel
def _read(points: np.ndarray, planes: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(planes), len(points)), np.float32)
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        for row in range(int(y), int(np.ceil(y)) + 1):
            for column in range(int(x), int(np.ceil(x)) + 1):
                share = np.float32((1 - abs(y - row)) * (1 - abs(x - column)))
                for p in range(len(planes)):
                    rows[p, i] += share * planes[p, row, column]
    return rows
