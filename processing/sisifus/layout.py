"""Where the samples sit on the intensity grid, and which pixels they cover."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError

MAX_SAMPLES = 2**22
MAX_SIDE = 2**16  # float32 positions keep a hundredth of a pixel up to here
NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class Layout:
    """The geometry of a sensor on an image of ``shape``. It holds every sample, dead ones too."""

    shape: tuple[int, int]
    positions: np.ndarray
    strided: bool

    @property
    def points(self) -> np.ndarray:
        """The positions as a list of (y, x)."""
        return self.positions.reshape(-1, 2)

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The y of each row and the x of each column, if the samples lie on distinct rows and columns."""
        if self.positions.ndim != 3:
            return None
        ys, xs = self.positions[:, 0, 0], self.positions[0, :, 1]
        aligned = (self.positions[..., 0] == ys[:, None]).all() and (self.positions[..., 1] == xs).all()
        return (ys, xs) if aligned and all(len(np.unique(a)) == len(a) for a in (ys, xs)) else None

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """For each sample, the indices of the nearest others and their inverse distances, nearest first."""
        own = np.arange(len(self.points))[:, None]
        distance, index = KDTree(self.points).query(
            self.points, k=range(1, min(NEIGHBOURS + 1, len(own)) + 1)
        )
        others = np.argsort(index == own, axis=1, kind="stable")[:, :-1]
        return (
            np.take_along_axis(index, others, 1).astype(np.uint32),
            1 / np.take_along_axis(distance, others, 1).astype(np.float32).clip(0.01),
        )

    @cached_property
    def spacing(self) -> float:
        """The side, in pixels, of the square that one sample has to itself; at least one."""
        if self.strided:
            return float(np.sqrt(np.prod(self.shape) / len(self.points)))
        area = cv2.contourArea(cv2.convexHull(self.points.astype(np.float32)))
        return max(float(np.sqrt(area / len(self.points))), self.pitch, 1.0)

    @cached_property
    def pitch(self) -> float:
        """The usual distance, in pixels, from a sample to its nearest neighbour."""
        return 1 / float(np.median(self.neighbours[1][:, 0])) if len(self.points) > 1 else 1.0

    @cached_property
    def outside(self) -> np.ndarray | None:
        """The pixels beyond the samples' convex hull grown by the widest gap; None if there are none."""
        if self.strided:
            return None
        hull = cv2.convexHull(self.points[:, ::-1].astype(np.float32))
        corners = max(self._widest_gap(), 1.0) * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        grown = cv2.convexHull(np.rint(hull + corners).reshape(-1, 2).astype(np.int32))
        outside = cv2.fillConvexPoly(np.zeros(self.shape, np.uint8), grown, (1,)) == 0
        return outside if outside.any() else None

    def masked(self, image: np.ndarray) -> np.ndarray:
        """``image``, set to NaN in place outside the sampled field."""
        if self.outside is not None:
            image[self.outside] = np.nan
        return image

    def _widest_gap(self) -> float:
        """The longest step along a row or column of the sensor, or its like for scattered points."""
        if self.positions.ndim == 3 and min(self.positions.shape[:2]) > 1:
            down, across = np.diff(self.positions, axis=0), np.diff(self.positions, axis=1)
            turn = down[:, 1:, 0] * across[1:, :, 1] - down[:, 1:, 1] * across[1:, :, 0]
            if (turn > 0).all() or (turn < 0).all():
                return float(max(np.linalg.norm(step, axis=-1).max() for step in (down, across)))
        return max(1 / float(self.neighbours[1][:, :4].min(initial=1)), self.spacing)


def checked_layout(shape: tuple[int, ...], samples: tuple[int, ...], positions: ArrayLike | None) -> Layout:
    """The layout of a lifetime map of shape ``samples`` on an image of ``shape``.

    The last few layouts are remembered, so a stream works out its geometry once.
    """
    if np.prod(samples) > MAX_SAMPLES:
        raise FlimfuseError(f"There are {np.prod(samples):,} lifetime samples; the limit is {MAX_SAMPLES:,}.")
    if max(shape) > MAX_SIDE:
        raise FlimfuseError(f"The image is {shape_text(shape)}; the limit for a side is {MAX_SIDE:,} pixels.")
    if positions is None:
        if len(samples) != 2 or shape[0] % samples[0] or shape[1] % samples[1]:
            raise FlimfuseError(
                f"The intensity image ({shape_text(shape)}) is not a whole multiple of the lifetime map "
                f"({shape_text(samples)}). Crop them to match, or give the samples' positions."
            )
        return _layout(shape, samples, None)
    points = real_array(positions, "array of positions")
    if points.shape != (*samples, 2):
        raise FlimfuseError(
            f"The positions must be {shape_text((*samples, 2))}, one (y, x) for each lifetime sample, "
            f"but they are {shape_text(points.shape)}."
        )
    return _layout(shape, samples, points.astype(np.float64, copy=False).tobytes())


@lru_cache(maxsize=2)
def _layout(shape: tuple[int, int], samples: tuple[int, ...], packed: bytes | None) -> Layout:
    if packed is None:
        grid = np.moveaxis(np.indices(samples, np.float64), 0, -1) * np.floor_divide(shape, samples)
        return Layout(shape, np.ascontiguousarray(grid), strided=True)
    positions = np.frombuffer(packed).reshape(*samples, 2).copy()
    if not np.isfinite(positions).all():
        raise FlimfuseError("The positions must all be finite. Mark a missing sample by a NaN lifetime.")
    off = ((positions < -1) | (positions > shape)).any(axis=-1)
    if off.any():
        y, x = positions[off][0]
        raise FlimfuseError(
            f"{off.sum():,} positions lie off the {shape_text(shape)} intensity image, such as "
            f"({y:g}, {x:g}). Give (y, x) in its pixels, and leave out samples that it does not cover."
        )
    return Layout(shape, positions, strided=False)
