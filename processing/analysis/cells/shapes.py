"""The place, size and form of every object in a label image, in one pass."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects

from flimfuse.core.kernels import kernel

_PIXEL_SPREAD = np.eye(2) / 12  # a pixel is a square, not a point


@dataclass(frozen=True, eq=False)
class Shapes:
    """Row i is of label i + 1. ``centre`` is (y, x), and ``spread`` the covariance of its pixels' places."""

    area: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, count: int | None = None) -> "Shapes":
        count = int(labels.max()) if count is None else count
        sums = _moments(_plain(labels), count)[1:].T
        area, (y0, x0, yy, yx, xx) = sums[0].astype(int), sums[1:] / np.maximum(sums[0], 1)
        centre = np.column_stack([y0, x0])
        moments = np.column_stack([yy, yx, yx, xx]).reshape(-1, 2, 2)
        return cls(area, centre, moments - centre[:, None] * centre[..., None] + _PIXEL_SPREAD)

    def unions(self, first: np.ndarray, second: np.ndarray) -> "Shapes":
        """Of each pair of these rows."""
        area = self.area[first] + self.area[second]
        share, apart = (self.area[second] / area)[:, None], self.centre[second] - self.centre[first]
        within = self.spread[first] + share[..., None] * (self.spread[second] - self.spread[first])
        between = (share * apart)[:, None] * ((1 - share) * apart)[..., None]
        return Shapes(area, self.centre[first] + share * apart, within + between)

    @property
    def diameter(self) -> np.ndarray:
        """Of the disc with the same area."""
        return 2 * np.sqrt(self.area / np.pi)

    @property
    def typical_diameter(self) -> float:
        return float(np.median(self.diameter[self.area > 0])) if self.area.any() else 1.0

    @property
    def fullness(self) -> np.ndarray:
        """1 for an ellipse, and less for any other form."""
        return self.area / (4 * np.pi * np.sqrt(np.linalg.det(self.spread)))


def label_sums(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sum of an image's values in each of the labels 1 to ``count``."""
    return _sums(_plain(labels), np.ascontiguousarray(values, np.float32), count)[1:]


def runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat start and the label of each stretch of a row that has one label. They are few."""
    begins = np.ones(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    return starts, labels.take(starts)


def polygons(labels: np.ndarray) -> Iterator[tuple[int, list[list[int]]]]:
    """Each label, and the corners (y, x) of its largest part's outline, to within a pixel."""
    for label, box in enumerate(find_objects(labels), start=1):
        if box:
            inside, corner = (labels[box] == label).view(np.uint8), (box[1].start, box[0].start)
            parts = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner)[0]
            yield label, cv2.approxPolyDP(max(parts, key=cv2.contourArea), 0.8, True)[:, 0, ::-1].tolist()


def ellipse_distance(points: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """How far out points lie in the ellipse of that spread: 0 at its centre, and 1 on its edge."""
    offset = points - centre
    return np.sqrt(np.einsum("...i,...ij,...j->...", offset, np.linalg.inv(spread), offset)) / 2


def borders(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of neighbouring pixels that belong to two objects, as flat indices."""
    first, second = _borders(_plain(labels))
    return first, second


def _plain(labels: np.ndarray) -> np.ndarray:
    """In the one form for which the kernels are compiled."""
    return np.ascontiguousarray(labels, np.int32)


@kernel
def _moments(labels: np.ndarray, count: int) -> np.ndarray:
    """Each label's sums of 1, y, x, y², yx and x², added up by stretches of a row."""
    sums = np.zeros((count + 1, 6))
    for y in range(labels.shape[0]):
        row, start = labels[y], 0
        for end in range(1, len(row) + 1):
            if end == len(row) or row[end] != row[start]:
                if 0 < row[start] <= count:
                    own, n, x = sums[row[start]], float(end - start), (start + end - 1) / 2
                    for k, term in enumerate((1.0, 1.0 * y, x, 1.0 * y * y, y * x, x * x + (n * n - 1) / 12)):
                        own[k] += n * term
                start = end
    return sums


@kernel
def _sums(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sums, owners, terms = np.zeros(count + 1), labels.ravel(), values.ravel()
    for at in range(len(owners)):
        if 0 < owners[at] <= count:
            sums[owners[at]] += terms[at]
    return sums


@kernel
def _borders(labels: np.ndarray) -> np.ndarray:
    (height, width), pairs, found = labels.shape, np.empty((2, 2 * labels.size), np.intp), 0
    for down in range(2):
        for y in range(height - down):
            row, beside = labels[y], labels[y + down, 1 - down :]
            for x in range(len(beside)):
                if row[x] != beside[x] and row[x] > 0 and beside[x] > 0:
                    pairs[0, found], pairs[1, found] = y * width + x, (y + down) * width + x + 1 - down
                    found += 1
    return pairs[:, :found].copy()
