"""Outlines that were given for one picture, moved along with their cells.

The optical flow moves each, and matching the cell's first picture then keeps its errors from adding up.
"""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from flimfuse.processing.analysis.cells.motion import Motion
from flimfuse.processing.analysis.cells.segmentation import scaled
from flimfuse.processing.analysis.cells.shapes import Shapes

_RIM = 1  # pixels of the working scale around a cell that belong to its pattern
_SEARCH = 4  # and those by which the flow may have missed it
_LIKENESS = 0.6  # the correlation below which a cell is no longer known by its pattern


class Carrier:
    """Each outline keeps its form, and moves by whole pixels. Where two come to overlap, neither counts."""

    def __init__(self, labels: np.ndarray, picture: np.ndarray) -> None:
        """``labels`` run from 1 without a gap, and are those of ``picture``."""
        shapes, inside = Shapes.of(labels), np.flatnonzero(labels)
        self._diameter, self._centres = shapes.typical_diameter, shapes.centre
        self._owner, self._places = labels.take(inside), np.divmod(inside, labels.shape[1])
        self._motion, self._shifts = Motion(self._diameter), np.zeros_like(shapes.centre)
        small = scaled(picture, self._diameter)
        self._scale = np.divide(small.shape, picture.shape)
        corners = [[(part.start, part.stop) for part in box] for box in find_objects(labels)]
        ends = np.reshape(corners, (-1, 2, 2)) * self._scale[:, None] + [-_RIM, _RIM + 1]
        boxes = ends.astype(int).clip(0)
        self._patterns = [small[y0:y1, x0:x1] for (y0, y1), (x0, x1) in boxes]
        self._corners = boxes[..., 0]

    def follow(self, picture: np.ndarray) -> np.ndarray:
        """The labels on the next picture, beginning with their own."""
        self._shifts += self._motion.moves(picture, self._centres + self._shifts)
        self._match(scaled(picture, self._diameter))
        shifts = np.rint(self._shifts).astype(np.intp)
        y, x = (places + shifts[:, axis].take(self._owner - 1) for axis, places in enumerate(self._places))
        inside = (y >= 0) & (y < picture.shape[0]) & (x >= 0) & (x < picture.shape[1])
        pixels, owner = (y * picture.shape[1] + x)[inside], self._owner[inside]
        labels = np.zeros(picture.size, np.int32)
        labels[pixels] = owner
        labels[pixels[labels[pixels] != owner]] = 0
        return labels.reshape(picture.shape)

    def _match(self, small: np.ndarray) -> None:
        expected = self._corners + np.rint(self._shifts * self._scale).astype(int)
        for cell, (pattern, corner) in enumerate(zip(self._patterns, expected, strict=True)):
            start, stop = np.maximum(corner - _SEARCH, 0), np.maximum(corner + _SEARCH + pattern.shape, 0)
            around = small[start[0] : stop[0], start[1] : stop[1]]
            if np.less(around.shape, pattern.shape).any() or not np.ptp(pattern):
                continue
            _, likeness, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(around, pattern, cv2.TM_CCOEFF_NORMED))
            if likeness > _LIKENESS:
                self._shifts[cell] = (np.add(start, (y, x)) - self._corners[cell]) / self._scale
