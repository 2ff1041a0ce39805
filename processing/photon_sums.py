"""What a result keeps of each sample's own photons, so that a region is measured without refitting its cube.

The planes are the photons, and then three for each map: its value, its error from photon noise, and the
error that it shares with the other samples. The first map is the intensity-weighted mean lifetime. A run
stores them after the sample's offset (y, x) in pixels from its place on the sensor, which is small and so
survives rounding, and before the number of frames that the picture pools there.
"""

import cv2
import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.processing.lifetime import LifetimeFit
from flimfuse.processing.pooling.cells import CELL, TILE
from flimfuse.processing.pooling.snapshot import pixels_at


def region_planes(fit: LifetimeFit, maps: tuple[str, ...]) -> np.ndarray:
    """As (rows, columns, plane), with those ``maps`` after the lifetime."""
    planes = [fit.photons, *fit.mean_lifetime, fit.shared_std]
    for name in maps:
        (value, error), shared = fit.maps[name], fit.shared_errors[name]
        planes += [value, np.sqrt(np.maximum(error**2 - shared**2, 0)), shared]
    return cv2.merge(planes)


def to_stored(
    planes: np.ndarray, positions: np.ndarray, registration: Registration, pooled: np.ndarray | None
) -> np.ndarray:
    """``pooled`` is a coarse image of the field, of how many frames are pooled; None for the frame alone."""
    offsets, frames = positions - _places(registration, len(planes)), np.ones(planes.shape[:2], np.float32)
    if pooled is not None:
        y, x = (
            (positions[..., axis] / (CELL * TILE * pitch)).astype(np.intp).clip(0, pooled.shape[axis] - 1)
            for axis, pitch in enumerate(registration.factor)
        )
        frames = np.rint(pooled).take(y * pooled.shape[1] + x)
    return cv2.merge([offsets, planes, frames])


def from_stored(sums: np.ndarray, registration: Registration) -> tuple[np.ndarray, np.ndarray]:
    """The planes and the positions."""
    return sums[..., 2 : sums.shape[-1] // 3 * 3], sums[..., :2] + _places(registration, len(sums))


def frames_pooled(sums: np.ndarray) -> np.ndarray:
    """At each sample; NaN if the stored sums do not say."""
    return sums[..., -1] if sums.shape[-1] % 3 else np.full(sums.shape[:2], np.nan, np.float32)


def _places(registration: Registration, rows: int) -> np.ndarray:
    """Of the sensor's pixels, once for each shot."""
    return np.concatenate([pixels_at(registration, np.zeros(2))] * (rows // registration.sensor_shape[0]))
