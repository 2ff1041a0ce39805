"""Outlines that were given for one picture, moved along with their cells.

Each cell's first picture is looked for where the optical flow points, so no error adds up. An outline moves
only if that pattern fits clearly better there, and so stays still on an even or unchanging specimen.
"""

import math

import cv2
import numpy as np
from scipy.ndimage import find_objects

from flimfuse.processing.analysis.cells.motion import CellMotion
from flimfuse.processing.analysis.cells.segmentation import scaled
from flimfuse.processing.analysis.cells.shapes import Shapes

_SEARCH = 4  # pixels of the working scale by which the flow may have missed a cell
_SIGNIFICANT = 40.0  # deviance: well above chance, even for the noise of a resampled picture


class Carrier:
    """Each outline keeps its form, and moves by whole pixels. Where two come to overlap, neither counts."""

    def __init__(self, labels: np.ndarray, picture: np.ndarray) -> None:
        """``labels`` run from 1 without a gap, and are those of ``picture``."""
        shapes, inside = Shapes.of(labels), np.flatnonzero(labels)
        self._diameter, self._centres = shapes.typical_diameter, shapes.centre
        self._owner, self._places = labels.take(inside), np.divmod(inside, labels.shape[1])
        self._motion, self._shifts = CellMotion(self._diameter), np.zeros_like(shapes.centre)
        small = scaled(picture, self._diameter)
        self._scale = np.divide(small.shape, picture.shape)
        coarse = cv2.resize(labels, small.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        self._patterns: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        for cell, box in enumerate(find_objects(coarse)):
            if box and np.ptp(small[_with_rim(box)]):
                rows, columns = _with_rim(box)
                mask = cv2.dilate((coarse[rows, columns] == cell + 1).view(np.uint8), np.ones((3, 3)))
                self._patterns[cell] = np.array([rows.start, columns.start]), small[rows, columns], mask

    def follow(self, picture: np.ndarray) -> np.ndarray:
        """The labels on the next picture, beginning with their own."""
        self._match(
            scaled(picture, self._diameter), self._motion.moves(picture, self._centres + self._shifts)
        )
        shifts = np.rint(self._shifts).astype(np.intp)
        y, x = (places + shifts[:, axis].take(self._owner - 1) for axis, places in enumerate(self._places))
        inside = (y >= 0) & (y < picture.shape[0]) & (x >= 0) & (x < picture.shape[1])
        pixels, owner = (y * picture.shape[1] + x)[inside], self._owner[inside]
        labels = np.zeros(picture.size, np.int32)
        labels[pixels] = owner
        labels[pixels[labels[pixels] != owner]] = 0
        return labels.reshape(picture.shape)

    def _match(self, small: np.ndarray, moves: np.ndarray) -> None:
        """With n pixels whose correlation rises from r₀ to r, the deviance is n log((1 − r₀²) / (1 − r²))."""
        for cell, (first, pattern, mask) in self._patterns.items():
            here, ahead = (np.rint((self._shifts[cell] + move) * self._scale) for move in (0, moves[cell]))
            staying = _correlations(small, pattern, mask, first + here, 0).item()
            _, best, _, (x, y) = cv2.minMaxLoc(_correlations(small, pattern, mask, first + ahead, _SEARCH))
            if np.count_nonzero(mask) * math.log((1 - staying**2) / (1 - best**2)) > _SIGNIFICANT:
                self._shifts[cell] = (ahead + np.subtract((y, x), _SEARCH)) / self._scale


def _with_rim(box: tuple[slice, ...]) -> tuple[slice, ...]:
    return tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in box)


def _correlations(
    picture: np.ndarray, pattern: np.ndarray, mask: np.ndarray, corner: np.ndarray, reach: int
) -> np.ndarray:
    """With the pattern's corner at each place within ``reach`` of this one; 0 where the picture is flat."""
    rows, columns = (
        np.arange(int(start) - reach, int(start) + length + reach).clip(0, limit - 1)
        for start, length, limit in zip(corner, pattern.shape, picture.shape, strict=True)
    )
    scores = cv2.matchTemplate(picture[rows[:, None], columns], pattern, cv2.TM_CCOEFF_NORMED, mask=mask)
    return np.nan_to_num(scores, posinf=0).clip(0, 0.9999)
