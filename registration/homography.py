"""The perspective transform between the SPAD field and the camera."""

from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.calibration import CameraCalibration
from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.limits import MAX_IMAGE_PIXELS
from flimfuse.registration.layout import field_shape, grid_shape, to_pitches

MAX_RESIDUAL_PITCH = 1.5
_SWAP = np.eye(3)[[1, 0, 2]]  # OpenCV counts (x, y)
_on_grid: WeakKeyDictionary[CameraCalibration, dict[tuple, tuple[np.ndarray, np.ndarray]]] = (
    WeakKeyDictionary()
)


def transform(matrix: ArrayLike, points: np.ndarray) -> np.ndarray:
    """Points (..., 2) through a 3×3 perspective matrix."""
    matrix = np.asarray(matrix)
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def aligned(image_shape: tuple[int, ...], layout: str, sensor_shape: tuple[int, int]) -> Registration:
    """For an image that already covers the SPAD field at a whole factor."""
    field = field_shape(layout, sensor_shape)
    (down, rows_over), (across, columns_over) = (
        divmod(image_shape[0], field[0]),
        divmod(image_shape[1], field[1]),
    )
    if rows_over or columns_over:
        raise FlimfuseError(
            f"The intensity image ({shape_text(image_shape)}) is not a whole multiple of the lifetime "
            "samples "
            f"({shape_text(field)}). Unless they are swapped or transposed, give a registration and a sensor "
            "layout (--registration and --layout), or the rig file (--rig)."
        )
    matrix = ((down, 0, 0), (0, across, 0), (0, 0, 1))
    return Registration(
        layout=layout, sensor_shape=sensor_shape, matrix=matrix, factor=(down, across), aligned=True
    )


def own_grid(shape: tuple[int, ...], factor: int, pixel_um: float | None) -> Registration:
    """For one detector alone: a grid that divides each of its pixels, ``pixel_um`` wide, ``factor`` times."""
    alone = Registration(layout="square", sensor_shape=shape[:2], matrix=np.eye(3).tolist())
    return with_factor(alone, factor, pixel_um)


def no_picture(registration: Registration) -> np.ndarray:
    """The intensity image where there is no camera."""
    return np.full(grid_shape(registration), np.nan, np.float32)


def under_finer_camera(registration: Registration, factor: int) -> Registration:
    """The same registration for a picture in which each camera pixel is divided ``factor`` times."""
    finer = shifted([(factor - 1) / 2] * 2) @ np.diag([factor, factor, 1]) @ registration.matrix
    return registration.changed(matrix=finer.tolist(), aligned=registration.aligned and factor == 1)


def from_points(
    camera: ArrayLike, spad: ArrayLike, layout: str, sensor_shape: tuple[int, int]
) -> Registration:
    """From four or more places, (y, x) in pixels of the camera's and of the SPAD array's own image."""
    seen, sensed = np.asarray(camera, float), np.asarray(spad, float)
    if seen.ndim != 2 or seen.shape != sensed.shape or seen.shape[1] != 2 or len(seen) < 4:
        raise FlimfuseError(
            "A registration needs four or more (y, x) points on each detector, in the same order."
        )
    if not np.isfinite(seen).all() or not ((sensed >= -1) & (sensed <= sensor_shape)).all():
        raise FlimfuseError(
            f"Some points lie outside the {shape_text(sensor_shape)} SPAD image. Are x and y swapped?"
        )
    places = to_pitches(sensed, layout, sensor_shape)
    spread = min(np.linalg.svd(points - points.mean(axis=0))[1][-1] for points in (places, seen))
    matrix = cv2.findHomography(places, seen)[0] if spread > 1 else None
    if matrix is None or not plausible(matrix, field_shape(layout, sensor_shape)):
        raise FlimfuseError(
            "These points fold or tilt the field as no optics would. "
            "Check that they are in the same order on "
            "both detectors, and spread over the field with no three in a line."
        )
    misses = np.linalg.norm(transform(np.linalg.inv(matrix), seen) - places, axis=1)
    residual = float(np.sqrt((misses**2).sum() / (len(seen) - 4))) if len(seen) > 4 else None
    if residual and residual > MAX_RESIDUAL_PITCH:
        raise FlimfuseError(
            f"The points disagree by {residual:.1f} SPAD pitches rms. Check them, "
            f"starting with point {misses.argmax() + 1}."
        )
    return Registration(
        layout=layout, sensor_shape=sensor_shape, matrix=matrix.tolist(), residual_pitch=residual
    )


def plausible(matrix: np.ndarray, field: tuple[int, int]) -> bool:
    """Whether the magnification is about the same all over the field."""
    depth = corners(field) @ matrix[2, :2] + matrix[2, 2]
    return bool(
        np.isfinite(matrix).all() and np.ptp(depth) < 0.4 * abs(depth.mean()) and np.linalg.det(matrix)
    )


def shifted(offset: ArrayLike) -> np.ndarray:
    """The matrix that adds (y, x) to a point."""
    return np.vstack([np.column_stack([np.eye(2), np.asarray(offset)]), [0, 0, 1]])


def corners(shape: tuple[int, ...]) -> np.ndarray:
    """The centres of an image's four corner pixels, in order around it."""
    return np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * (np.array(shape[:2], float) - 1)


def with_factor(registration: Registration, factor: int, pitch_um: float | None = None) -> Registration:
    """The same registration under another output grid. An aligned image keeps its own."""
    grid = registration.factor if registration.aligned else (factor, factor)
    registration = registration.changed(factor=grid, pixel_um=pitch_um and pitch_um / grid[1])
    if np.prod(grid_shape(registration)) > MAX_IMAGE_PIXELS:
        raise FlimfuseError(f"A factor of {factor} gives more than the {MAX_IMAGE_PIXELS:,} pixels allowed.")
    return registration


def register(
    frame: np.ndarray, registration: Registration, calibration: CameraCalibration | None = None
) -> np.ndarray:
    """A camera frame on the output grid, as float32: NaN beyond the camera's view, in electrons if
    calibrated.

    Resampling is linear, so the offset and the gain are resampled once and applied on the smaller grid.
    Each pixel is then a weighted sum of counts over the same sum of gains.
    """
    image = _resampled(frame, registration)
    if calibration:
        known = _on_grid.setdefault(calibration, {})
        grid = registration.matrix, registration.factor, registration.aligned, image.shape
        if grid not in known:
            offset, gain = (_resampled(part, registration) for part in (calibration.offset, calibration.gain))
            known[grid] = offset, 1 / gain
        image -= known[grid][0]
        image *= known[grid][1]
    return image


def _resampled(frame: np.ndarray, registration: Registration) -> np.ndarray:
    shape = grid_shape(registration)
    matrix = np.array(registration.matrix) / [*registration.factor, 1]
    outline = transform(matrix, corners(shape))
    scale = np.linalg.norm(outline[2] - outline[0]) / np.hypot(*shape)
    low = np.clip(np.floor(outline.min(axis=0) - 2 * scale), 0, frame.shape).astype(int)
    high = np.clip(np.ceil(outline.max(axis=0) + 2 * scale) + 1, 0, frame.shape).astype(int)
    if (high - low < 2).any():
        raise FlimfuseError(
            f"The registration puts the SPAD field outside the {shape_text(frame.shape)} camera image."
        )
    image: np.ndarray = frame[low[0] : high[0], low[1] : high[1]].astype(np.float32)
    if registration.aligned:
        return image
    if scale > 1.5:  # a coarser grid would alias, and waste the pixels between its own
        image = cv2.GaussianBlur(image, (0, 0), 0.4 * np.sqrt(scale**2 - 1))
    matrix[:2] -= np.outer(low, matrix[2])
    return warp(image, matrix, shape)


def register_labels(labels: np.ndarray, registration: Registration) -> np.ndarray:
    """A label image of the camera's frame on the output grid, with 0 beyond the camera's view."""
    matrix = _SWAP @ (np.array(registration.matrix) / [*registration.factor, 1]) @ _SWAP
    size, flags = grid_shape(registration)[::-1], cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(labels.astype(float), matrix, size, flags=flags).astype(labels.dtype)


def warp(image: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An image whose pixel (y, x) shows ``image`` at ``matrix`` · (y, x, 1), or NaN outside it."""
    flags, matrix = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, _SWAP @ matrix @ _SWAP
    if matrix[2].tolist() == [0, 0, 1]:  # such as a shift, in a quarter of the time
        return cv2.warpAffine(image, matrix[:2], shape[::-1], flags=flags, borderValue=(np.nan,))
    return cv2.warpPerspective(image, matrix, shape[::-1], flags=flags, borderValue=(np.nan,))
