"""What a result keeps of each sample's own photons, so that a region is measured without refitting its cube.

The planes are the photons, and then three for each map: its value, its error from photon noise, and the
error that it shares with the other samples. The first map is the intensity-weighted mean lifetime. A run
stores them after the sample's offset (y, x) in pixels from its place on the sensor, which is small and so
survives rounding.
"""

import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.processing.lifetime import LifetimeFit
from flimfuse.registration.layout import sample_positions


def region_planes(fit: LifetimeFit, maps: tuple[str, ...]) -> np.ndarray:
    """As (rows, columns, plane), with those ``maps`` after the lifetime."""
    planes = [fit.photons, *fit.mean_lifetime, fit.shared_std]
    for name in maps:
        (value, error), shared = fit.maps[name], fit.shared_errors[name]
        planes += [value, np.sqrt(np.maximum(error**2 - shared**2, 0)), shared]
    return np.dstack(planes)


def to_stored(planes: np.ndarray, positions: np.ndarray, registration: Registration) -> np.ndarray:
    offsets = positions - _places(registration, len(planes))
    return np.concatenate([offsets, planes], axis=-1, dtype=np.float32)


def from_stored(sums: np.ndarray, registration: Registration) -> tuple[np.ndarray, np.ndarray]:
    """The planes and the positions."""
    return sums[..., 2:], sums[..., :2] + _places(registration, len(sums))


def _places(registration: Registration, rows: int) -> np.ndarray:
    """Of the sensor's pixels, once for each shot."""
    return np.tile(sample_positions(registration), (rows // registration.sensor_shape[0], 1, 1))
