"""A window that stops at the guide's edges, so that a cell's samples are averaged with each other alone.

It is the recursive filter of Gastal and Oliveira (2011): along rows and then columns, a node counts for
exp(−distance / LENGTH − CONTRAST·Σ|change in log brightness|) of the way to it.
"""

import cv2
import numpy as np

from flimfuse.core.kernels import finite_kernel
from flimfuse.processing.sisifus.lattice import Lattice

LENGTH = 8.0  # in spacings: about a cell
CONTRAST = 1.4  # a gap between cells that is a third as bright passes a twentieth


class BoundedWindow:
    """``brightness`` is the logarithm of the intensity at every second pixel."""

    def __init__(self, lattice: Lattice, brightness: np.ndarray) -> None:
        rows, columns = (np.arange(count) * lattice.cell // 2 for count in lattice.shape)
        brightness = brightness[rows.clip(0, len(brightness) - 1)].take(columns, 1, mode="clip")
        step = lattice.cell / (LENGTH * lattice.spacing)
        self._down, self._across = (
            np.exp(-step - CONTRAST * np.abs(np.diff(plane, axis=0)))
            for plane in (brightness, cv2.transpose(brightness))
        )

    def __call__(self, plane: np.ndarray, out: np.ndarray) -> np.ndarray:
        """``plane`` summed under a window of height 1 at each node."""
        rows = _along_columns(cv2.transpose(plane), self._across)
        return _along_columns(cv2.transpose(rows, out), self._down)


@finite_kernel
def _along_columns(out: np.ndarray, passed: np.ndarray) -> np.ndarray:
    """Filter ``out`` in place, down and then up."""
    plane, below = out.copy(), np.zeros(out.shape[1], np.float32)
    for y in range(1, len(plane)):
        row, above = out[y], out[y - 1]
        for x in range(len(row)):
            row[x] += passed[y - 1, x] * above[x]
    for y in range(len(plane) - 2, -1, -1):
        for x in range(len(below)):
            below[x] = passed[y, x] * (below[x] + plane[y + 1, x])
            out[y, x] += below[x]
    return out
