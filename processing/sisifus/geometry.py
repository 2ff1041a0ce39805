"""Where the samples sit on the intensity grid, how far apart they are, and which pixels they cover."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.kernels import finite_kernel

MAX_SAMPLES = 2**22
MAX_SIDE = 2**16  # float32 positions keep a hundredth of a pixel up to here
LIST_GAP = 2.0  # in spacings: the widest gap that is usual among points scattered at random


@dataclass(frozen=True, eq=False)
class Geometry:
    """Every sample's (y, x) on an image of ``shape``, dead ones too.

    The ``sensor``'s pixels set the field and the scales. They are the ``positions``, unless pooled.
    """

    shape: tuple[int, int]
    positions: np.ndarray
    sensor: np.ndarray
    strided: bool = False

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
    def spacing(self) -> float:
        """The side, in pixels, of the square that one sample has to itself; at least one."""
        count = self.sensor.size // 2
        between = np.prod(np.subtract(self.sensor.shape[:-1], 1)) or 1  # the hull runs through the outermost
        each = cv2.contourArea(self._hull) / between or np.prod(self.shape) / count
        return max(float(np.sqrt(each * min(count / len(self.points), 1))), 1.0)

    @property
    def pitch(self) -> float:
        """The usual step, in pixels, between the sensor's closest rows or columns."""
        return min((float(steps[len(steps) // 4]) for steps in self._steps), default=self.spacing)

    def masked(self, images: np.ndarray) -> np.ndarray:
        """``images``, set to NaN in place beyond the sensor's convex hull grown by the widest gap."""
        if self.strided:
            return images
        gaps = [steps[len(steps) * 9 // 10] for steps in self._steps]  # not the jump to a second scan
        gap = max(*gaps, 1.0) if len(gaps) == 2 else LIST_GAP * self.spacing
        corners = gap * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        grown = cv2.convexHull(np.rint(self._hull + corners).reshape(-1, 2).astype(np.int32))
        ends = [(x, y) for x in (0, self.shape[1] - 1) for y in (0, self.shape[0] - 1)]
        if any(cv2.pointPolygonTest(grown, end, False) < 0 for end in ends):
            outside = cv2.fillConvexPoly(np.ones(self.shape, np.uint8), grown, (0,))
            np.copyto(images, np.nan, where=outside.view(bool))
        return images

    @cached_property
    def _steps(self) -> list[np.ndarray]:
        """The sorted steps along the sensor's first column and first row. A list has none."""
        lines = (self.sensor[:, 0], self.sensor[0]) if self.sensor.ndim == 3 else ()
        return [np.sort(np.hypot(*np.diff(line, axis=0).T)) for line in lines if len(line) > 1]

    @cached_property
    def _hull(self) -> np.ndarray:
        """The sensor's convex hull as (x, y), which only the ends of each row of pixels can be part of."""
        points = self.sensor.reshape(-1, 2)
        ends = _row_ends(points, int(np.floor(points[:, 0].min())), int(np.ceil(points[:, 0].max())))
        return cv2.convexHull(points[ends[ends >= 0], ::-1].copy())


@finite_kernel
def _row_ends(points: np.ndarray, top: int, bottom: int) -> np.ndarray:
    """The indices of the leftmost and rightmost point in each row of pixels, or −1."""
    ends = np.full((bottom - top + 1, 2), -1)
    for i in range(len(points)):
        row, x = int(points[i, 0] - top), points[i, 1]
        if ends[row, 0] < 0 or x < points[ends[row, 0], 1]:
            ends[row, 0] = i
        if ends[row, 1] < 0 or x > points[ends[row, 1], 1]:
            ends[row, 1] = i
    return ends


def checked_geometry(
    shape: tuple[int, int], samples: tuple[int, ...], positions: ArrayLike | None, sensor: ArrayLike | None
) -> Geometry:
    """The geometry of a lifetime map of shape ``samples`` on an image of ``shape``."""
    if np.prod(samples) > MAX_SAMPLES:
        raise FlimfuseError(f"There are {np.prod(samples):,} lifetime samples; the limit is {MAX_SAMPLES:,}.")
    if max(shape) > MAX_SIDE:
        raise FlimfuseError(f"The image is {shape_text(shape)}; the limit for a side is {MAX_SIDE:,} pixels.")
    strided = positions is None
    if positions is None:
        if len(samples) != 2 or shape[0] % samples[0] or shape[1] % samples[1]:
            raise FlimfuseError(
                f"The intensity image ({shape_text(shape)}) is not a whole multiple of the lifetime map "
                f"({shape_text(samples)}). Crop them to match, or give the samples' positions."
            )
        positions = np.moveaxis(np.indices(samples), 0, -1) * np.floor_divide(shape, samples)
    points = np.ascontiguousarray(real_array(positions, "array of positions"), np.float32)
    if points.shape != (*samples, 2):
        raise FlimfuseError(
            f"The positions must be {shape_text((*samples, 2))}, one (y, x) for each lifetime sample, "
            f"but they are {shape_text(points.shape)}."
        )
    if not np.isfinite(points).all():
        raise FlimfuseError("The positions must all be finite. Mark a missing sample by a NaN lifetime.")
    if points.min() < -1 or points[..., 0].max() > shape[0] or points[..., 1].max() > shape[1]:
        off = points[((points < -1) | (points > shape)).any(axis=-1)]
        raise FlimfuseError(
            f"{len(off):,} positions lie off the {shape_text(shape)} intensity image, such as "
            f"({off[0, 0]:g}, {off[0, 1]:g}). Give (y, x) in its pixels, and leave out samples beyond it."
        )
    if sensor is None:
        return Geometry(shape, points, points, strided)
    pixels = np.ascontiguousarray(real_array(sensor, "sensor"), np.float32)
    if pixels.ndim != 3 or pixels.shape[2] != 2 or not np.abs(pixels).max() < 2 * MAX_SIDE:
        raise FlimfuseError("The sensor must be (row, column, 2): each pixel's (y, x) on or near the image.")
    return Geometry(shape, points, pixels)
