"""Camera pictures on a common scale, on which they can be compared from frame to frame.

The scale is (√(value − dark + floor) − mean) · scale. The root evens out shot noise. The levels come from
the picture itself, which takes out the camera's offset and gain, and bleaching.
"""

from typing import Any

import cv2
import numpy as np

from flimfuse.core.kernels import kernel

_F: Any = np.float32
_FLOOR = 0.1  # of the mean light, so that the root does not magnify read noise
_FLAT = 1e-4  # of the mean: a smaller spread is rounding, not structure
_SOME = 4000
_MEDIAN_CHI_SQUARE = 0.455


def levels_of(picture: np.ndarray) -> np.ndarray:
    """The (dark, floor, mean, scale) that give a picture mean 0 and variance 1."""
    dark = ranked(some(picture), 0.01)
    floor, mean, spread = _moments(picture, np.float32(dark))
    return np.array([dark, floor, mean, 1 / (spread + _FLAT * max(mean, floor**0.5))], np.float32)


@kernel
def _moments(picture: np.ndarray, dark: float) -> tuple[float, float, float]:
    """The floor, and the mean and the spread of the roots, over the known pixels."""
    values, zero = picture.ravel(), _F(0)
    count = light = roots = squares = 0.0
    for i in range(len(values)):
        known = np.isfinite(values[i])
        count, light = count + known, light + (max(values[i] - dark, zero) if known else zero)
    floor = _FLOOR * light / max(count, 1) + 1e-20
    for i in range(len(values)):
        root = np.sqrt(max(values[i] - dark, zero) + _F(floor)) if np.isfinite(values[i]) else zero
        roots, squares = roots + root, squares + np.float64(root) ** 2
    mean = roots / max(count, 1)
    return floor, mean, np.sqrt(max(squares / max(count, 1) - mean * mean, 0))


@kernel
def levelled(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A float32 image on the common scale. NaN stays NaN."""
    (dark, floor, mean, scale), out = levels, np.empty(values.shape, np.float32)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            light = np.float32(0) if values[i, j] < dark else values[i, j] - dark
            out[i, j] = (np.sqrt(light + floor) - mean) * scale
    return out


def noise_variance(picture: np.ndarray) -> float:
    """From the second difference along both axes, in which little of the structure is left."""
    taps = np.array([1, -2, 1]) / np.sqrt(6)
    return ranked(some(cv2.sepFilter2D(picture, -1, taps, taps)) ** 2, 0.5) / _MEDIAN_CHI_SQUARE


def some(image: np.ndarray) -> np.ndarray:
    """A few thousand of an image's finite values, or one zero if it has none."""
    values = image.ravel()[:: image.size // _SOME | 1]
    values = values[np.isfinite(values)]
    return values if len(values) else np.zeros(1, np.float32)


def ranked(values: np.ndarray, share: float) -> float:
    """The value that this ``share`` of the others lie below."""
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])
