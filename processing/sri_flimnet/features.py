"""What SRI-Net sees of a coarse map: each pixel against its neighbourhood, in units of the local contrast.

So one network serves every range of lifetimes, and it cannot draw detail into a flat map.
"""

from dataclasses import dataclass

import cv2
import numpy as np

CHANNELS = 9
_USUAL_NOISE = 1.3  # a fit's relative error, times the root of its photons
_LEAST_CONTRAST = 1e-4


@dataclass(frozen=True, eq=False)
class Features:
    """``inputs`` is (channel, y, x). The network's answers are corrections to the other three, enlarged.

    ``base`` is the map with its gaps filled and its noisiest pixels drawn towards their neighbours.
    """

    inputs: np.ndarray
    base: np.ndarray
    contrast: np.ndarray
    log_photons: np.ndarray


def features(values: np.ndarray, errors: np.ndarray | None, photons: np.ndarray | None) -> Features:
    """NaN marks a missing value, of which at least one must be finite. Photons count where positive."""
    known = np.isfinite(values)
    values = np.where(known, values, 0).astype(np.float64)
    photons = np.zeros(values.shape) if photons is None else photons
    counted = photons > 0
    counts = np.where(counted, photons, 1).astype(np.float64)
    size = np.abs(values[known]).mean() or 1.0
    noise = _USUAL_NOISE * np.abs(values) / np.sqrt(counts) * counted
    if errors is not None:
        noise = np.where(np.isfinite(errors), errors, noise)
    stated = known & (noise > 0)
    weights = known / (np.where(stated, noise, np.median(noise[stated]) if stated.any() else 0) + 0.01 * size)

    mean = _local_mean(values, weights)
    contrast = np.sqrt(_local_mean((values - mean) ** 2, weights) + (_LEAST_CONTRAST * size) ** 2)
    doubt = np.where(stated, noise / contrast, 0)
    detail = known * (values - mean) / (1 + (doubt / 2) ** 2)

    log_photons = light = np.zeros(values.shape)
    if counted.any():
        logs = np.log(counts + 1)
        around = _local_mean(logs, counted * 1.0)
        log_photons = np.where(counted, logs, around)
        light = log_photons - around
    spread = np.sqrt(_local_mean(light**2, np.ones(light.shape)) + 1e-4)
    inputs = [
        detail / contrast,
        (mean - _local_mean(mean, weights)) / contrast * 2,
        contrast / (np.abs(mean) + contrast) * 4,
        np.where(stated, 2 * doubt / (1 + doubt), -0.5 * known),
        ~known,
        light,
        light / spread,
        counted / (1 + spread * np.sqrt(counts)) * 2,
        ~counted,
    ]
    return Features(np.array(inputs, np.float32).clip(-8, 8), mean + detail, contrast, log_photons)


def enlarged(image: np.ndarray, factor: int, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    """Interpolation, as float32, onto pixels that divide each of the image's into ``factor`` × ``factor``."""
    return cv2.resize(image.astype(np.float32), None, fx=factor, fy=factor, interpolation=interpolation)


def _local_mean(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A weighted mean over a few pixels. In a gap it reaches further, and at last over the whole image."""

    def around(part: np.ndarray) -> np.ndarray:
        near, far = (cv2.GaussianBlur(part, (side, side), side / 6) for side in (9, 21))
        return near + 0.01 * far + 1e-9 * part.mean()

    return around(image * weights) / around(weights)
