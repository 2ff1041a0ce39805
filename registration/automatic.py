"""Registering the two detectors from one pair of pictures of any structured sample."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import checked_image
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.threads import one_blas_thread
from flimfuse.registration.homography import corners, plausible, transform, warp
from flimfuse.registration.layout import field_shape, pixel_places
from flimfuse.registration.matching import correlation, refine, sample, usable
from flimfuse.registration.search import RADIUS, candidates, shrink

MAX_ERROR_PITCH = 0.15
MIN_AGREEMENT = 0.5
_CANDIDATES, _FINALISTS = 24, 4
_ADVICE = "Use a bright sample with irregular detail all over the field, in focus on both detectors."
Pyramid = list[tuple[np.ndarray, np.ndarray]]
"""Each image comes with the matrix from its pixels to the camera's."""


@dataclass(frozen=True, eq=False)
class Fit:
    matrix: np.ndarray
    agreement: float
    error_pitch: float


@one_blas_thread()
def find_registration(camera: ArrayLike, photons: ArrayLike, layout: str) -> Registration:
    """Match a camera frame to the SPAD array's photon image, with no first guess.

    Dead pixels may be zero or NaN. ``residual_pitch`` of the result is its rms standard error over the field.
    Raises FlimfuseError if the sample has too little detail, matches nowhere, or matches in several places.
    """
    pyramid = camera_pyramid(camera)
    sensor = PhotonImage(checked_image(photons, "SPAD image"), layout)
    coarse = min(sensor.shape) / (2 * RADIUS)
    guesses = candidates(_compressed(sensor.smoothed(0.7)), _compressed(pyramid[0][0]), _CANDIDATES)
    fits = sorted(
        (sensor.fit(pyramid, guess, max(1.0, coarse), 6) for guess in guesses), key=lambda fit: -fit.agreement
    )
    finalists: list[Fit] = []
    for fit in fits:
        if len(finalists) < _FINALISTS and all(sensor.apart(fit, other) > coarse for other in finalists):
            finalists.append(fit)
    for blur in [*(coarse / 2**level for level in range(1, int(np.log2(max(coarse, 1))) + 1)), 0.0, 0.0]:
        finalists = [sensor.fit(pyramid, fit.matrix, blur, 6) for fit in finalists]
    best, *others = sorted(finalists, key=lambda fit: -fit.agreement)
    best = sensor.tilted(pyramid, best)

    if best.agreement < MIN_AGREEMENT:
        raise FlimfuseError(
            f"The SPAD image matches no part of the camera's (agreement {max(best.agreement, 0):.2f}). "
            f"{_ADVICE}"
        )
    if any(other.agreement > 0.85 * best.agreement and sensor.apart(best, other) > 1 for other in others):
        raise FlimfuseError(f"The sample repeats itself, so it matches in more than one way. {_ADVICE}")
    if best.error_pitch > MAX_ERROR_PITCH:
        raise FlimfuseError(
            f"The match is uncertain by {best.error_pitch:.2f} pitches, for want of detail or photons. "
            f"{_ADVICE}"
        )
    matrix = (best.matrix / best.matrix[2, 2]).tolist()
    return Registration(
        layout=layout, sensor_shape=sensor.values.shape, matrix=matrix, residual_pitch=best.error_pitch
    )


def camera_pyramid(camera: ArrayLike) -> Pyramid:
    """A camera frame without gaps, halved again and again."""
    picture = checked_image(camera, "camera frame")
    pyramid = [(np.nan_to_num(picture, nan=float(np.nanmedian(picture))), np.eye(3))]
    while min(pyramid[-1][0].shape) > 64:
        smaller, to_larger = shrink(pyramid[-1][0], 2)
        pyramid.append((smaller, pyramid[-1][1] @ to_larger))
    return pyramid


def working_pixels(photons: np.ndarray) -> np.ndarray:
    """A photon image with NaN for the pixels that are dead, nearly so, or hot."""
    counts = np.nan_to_num(photons).astype(np.float32)
    ring = np.ones((3, 3), np.uint8)
    ring[1, 1] = 0
    hot = counts > 3 * cv2.dilate(counts, ring) + 10
    return np.where(
        hot | (counts <= 0.05 * cv2.medianBlur(counts, 5) - 0.25) | _dead_lines(counts), np.nan, photons
    )


def _dead_lines(counts: np.ndarray) -> np.ndarray:
    rows, columns = (line < 0.02 * np.median(line) for line in (counts.mean(axis=1), counts.mean(axis=0)))
    return rows[:, None] | columns


def _compressed(image: np.ndarray) -> np.ndarray:
    """So that a few bright spots do not decide the match."""
    low = np.quantile(image[:: len(image) // 256 + 1], 0.02)
    return np.sqrt(np.maximum(image - low, 0), dtype=np.float32)


class PhotonImage:
    """The SPAD image as samples on the square grid."""

    def __init__(self, photons: np.ndarray, layout: str) -> None:
        if min(photons.shape) < 16:
            raise FlimfuseError("Automatic registration needs a SPAD array of at least 16×16 pixels.")
        self.values = working_pixels(photons)
        if np.isfinite(self.values).sum() < 200 or not np.nanmax(self.values) > 0:
            raise FlimfuseError(f"The SPAD image is nearly empty. {_ADVICE}")
        self.places, self.shape = pixel_places(layout, photons.shape), field_shape(layout, photons.shape)
        self._index = tuple(np.moveaxis(self.places.astype(int), -1, 0))

    def smoothed(self, sigma: float, values: np.ndarray | None = None) -> np.ndarray:
        """A gapless image of the field: the Gaussian mean of the samples around each place."""
        values = self.values if values is None else values
        layers = np.zeros((*self.shape, 2), np.float32)
        layers[self._index] = np.stack([np.nan_to_num(values), np.isfinite(values)], axis=-1)
        layers = cv2.GaussianBlur(layers, (0, 0), sigma) + 1e-3 * cv2.GaussianBlur(layers, (0, 0), 3 * sigma)
        return (layers[..., 0] + 1e-9 * np.nanmean(self.values)) / (layers[..., 1] + 1e-9)

    def apart(self, one: Fit, other: Fit) -> float:
        """The rms disagreement of two fits over the field, in pitches."""
        places = self.places[::4, ::4]
        misses = transform(np.linalg.pinv(one.matrix) @ other.matrix, places) - places
        return float(np.sqrt((misses**2).sum(axis=-1).mean()))

    def tilted(self, pyramid: Pyramid, flat: Fit) -> Fit:
        """With a perspective too, if the sample shows one. Otherwise it would only throw the corners out."""
        tilted = self.fit(pyramid, self.fit(pyramid, flat.matrix, 0.0, 8).matrix, 0.0, 8)
        return tilted if tilted.agreement > 0 and self.apart(flat, tilted) > 2 * tilted.error_pitch else flat

    def fit(self, pyramid: Pyramid, matrix: np.ndarray, blur: float, freedoms: int) -> Fit:
        """Improve a matrix on detail of ``blur`` pitches or, with 0, on the samples themselves."""
        if not plausible(matrix, self.shape):
            return Fit(matrix, -1.0, np.inf)
        per_pitch, margin = min(3.0, 1.5 / blur) if blur else 3.0, 8
        to_work = np.array([[per_pitch, 0, margin], [0, per_pitch, margin], [0, 0, 1]])
        span = np.linalg.norm(np.diff(transform(matrix, corners(self.shape)[::2]), axis=0)) / np.hypot(
            *self.shape
        )
        source, to_camera = pyramid[int(np.clip(np.log2(span / per_pitch), 0, len(pyramid) - 1))]
        shape = tuple(int(n * per_pitch) + 2 * margin for n in self.shape)
        image = warp(source, np.linalg.inv(to_camera) @ matrix @ np.linalg.inv(to_work), shape)
        values = self.values
        if blur:
            values = np.where(np.isfinite(values), self.smoothed(blur)[self._index], np.nan)
        image = cv2.GaussianBlur(image, (0, 0), (blur or 0.35) * per_pitch)  # noisy slopes stall the fit
        points = transform(to_work, self.places)
        match = refine(*usable(values, points, 3000 if blur else 30_000), image, freedoms, steps=12)
        improved = matrix @ np.linalg.inv(to_work) @ match.matrix @ to_work
        if not (np.isfinite(match.error_px) and plausible(improved, self.shape)):
            return Fit(matrix, -1.0, np.inf)
        seen = sample(image, transform(match.matrix, points))
        both = np.isfinite(seen + values)
        if both.sum() < 0.4 * np.isfinite(values).sum():
            return Fit(matrix, -1.0, np.inf)
        fine, coarse = max(blur, 1.0), 4 * max(blur, 1.0)  # shading alone must not count as a match
        parts = [np.sqrt(np.where(both, part - part[both].min(), np.nan)) for part in (values, seen)]
        detail = [
            (self.smoothed(fine, part) - self.smoothed(coarse, part))[self._index][both] for part in parts
        ]
        return Fit(improved, float(correlation(*detail)), match.error_px / per_pitch)
