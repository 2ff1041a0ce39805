"""The place, size and form of every object in a label image, in one pass."""

from dataclasses import dataclass

import numpy as np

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
        inside = np.flatnonzero(labels > 0)
        owner, (y, x) = labels.take(inside) - 1, np.divmod(inside, labels.shape[1])
        area = np.bincount(owner, minlength=count)
        y0, x0, yy, yx, xx = (
            np.bincount(owner, term, count) / np.maximum(area, 1) for term in (y, x, y * y, y * x, x * x)
        )
        centre = np.column_stack([y0, x0])
        moments = np.column_stack([yy, yx, yx, xx]).reshape(-1, 2, 2)
        return cls(area, centre, moments - centre[:, None] * centre[..., None] + _PIXEL_SPREAD)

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


def ellipse_distance(points: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """How far out points lie in the ellipse of that spread: 0 at its centre, and 1 on its edge."""
    offset = points - centre
    return np.sqrt(np.einsum("...i,...ij,...j->...", offset, np.linalg.inv(spread), offset)) / 2


def borders(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of neighbouring pixels that belong to two objects, as flat indices."""
    flat, width = labels.ravel(), labels.shape[1]
    firsts, seconds = [], []
    for step in (1, width):
        first = np.flatnonzero((flat[:-step] != flat[step:]) & (flat[:-step] > 0) & (flat[step:] > 0))
        first = first[first % width < width - 1] if step == 1 else first
        firsts.append(first)
        seconds.append(first + step)
    return np.concatenate(firsts), np.concatenate(seconds)
