"""Outlines that were given for one picture, moved along with their cells.

The optical flow moves each, and matching the cell's first picture then keeps its errors from adding up.
"""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from flimfuse.processing.analysis.cells.motion import Motion
from flimfuse.processing.analysis.cells.segmentation import scaled
from flimfuse.processing.analysis.cells.shapes import Shapes

_SEARCH = 4  # pixels of the working scale by which the flow may have missed a cell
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
        coarse = cv2.resize(labels, small.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        self._patterns: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        for cell, box in enumerate(find_objects(coarse)):
            if box:
                rows, columns = (slice(max(part.start - 1, 0), part.stop + 1) for part in box)
                with_rim = cv2.dilate((coarse[rows, columns] == cell + 1).view(np.uint8), np.ones((3, 3)))
                self._patterns[cell] = np.array([rows.start, columns.start]), small[rows, columns], with_rim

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
        for cell, (first, pattern, mask) in self._patterns.items():
            corner = first + np.rint(self._shifts[cell] * self._scale).astype(int)
            start, stop = np.maximum(corner - _SEARCH, 0), np.maximum(corner + _SEARCH + pattern.shape, 0)
            around = small[start[0] : stop[0], start[1] : stop[1]]
            if np.less(around.shape, pattern.shape).any():
                continue
            scores = cv2.matchTemplate(around, pattern, cv2.TM_CCOEFF_NORMED, mask=mask)
            _, likeness, _, (x, y) = cv2.minMaxLoc(np.nan_to_num(scores, posinf=0))  # a flat part has none
            if likeness > _LIKENESS:
                self._shifts[cell] = (np.add(start, (y, x)) - first) / self._scale
