"""The intensity image as a guide: its brightness and its shapes, free of gain, offset and rotation."""

from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.processing.sisifus.compute import inlined, kernel, quantiles
from flimfuse.processing.sisifus.interpolation import filled

FEATURES = 7
_DARK = 0.03  # the logarithm flattens below this share of the image's range
_REACH = 2  # the margin that the finite differences need


@dataclass(frozen=True, eq=False)
class Guide:
    """The logarithm of the intensity at three blurs, as (blur, y, x), with a margin on every side."""

    blurs: np.ndarray

    @property
    def brightness(self) -> np.ndarray:
        """The sharpest blur, without its margin. It is the first feature."""
        return self.blurs[0, _REACH:-_REACH, _REACH:-_REACH]

    def at(self, points: np.ndarray) -> np.ndarray:
        """The features at each (y, x), as (feature, point)."""
        return _features_at(self.blurs, points)


def relative_intensity(intensity: np.ndarray) -> np.ndarray:
    """The intensity from about 0 (the darkest hundredth) to 1 (the brightest), with its NaNs filled in."""
    image = filled(intensity)
    low, high = quantiles(image, 0.01, 0.995)
    spread = high - low or float(np.ptp(image)) or 1.0
    return cv2.addWeighted(image, 1 / spread, image, 0.0, -low / spread)


def make_guide(relative: np.ndarray) -> Guide:
    """The guide of a relative intensity image, with blurs of about 0.7, 1.6 and 4 pixels."""
    padded = cv2.copyMakeBorder(relative, *[_REACH] * 4, cv2.BORDER_REFLECT)
    blurs = np.empty((3, *padded.shape), np.float32)
    cv2.GaussianBlur(padded, (3, 3), 0, dst=blurs[0])
    cv2.log(np.clip(blurs[0] + np.float32(_DARK), _DARK / 2, 1e3, out=padded), dst=blurs[0])
    cv2.GaussianBlur(blurs[0], (9, 9), 1.4, dst=blurs[1])
    small = cv2.GaussianBlur(cv2.pyrDown(blurs[1]), (9, 9), 1.7)
    cv2.pyrUp(small, dst=blurs[2], dstsize=padded.shape[::-1])
    return Guide(blurs)


@inlined
def features(blurs: np.ndarray, y: int, x: int) -> tuple:
    """Brightness, two band-passes, and the slope and elongation at two scales, at one pixel."""
    sharp, middle, wide = blurs[0, y + 2, x + 2], blurs[1, y + 2, x + 2], blurs[2, y + 2, x + 2]
    slope, elongation = _shape(blurs, 1, y, x)
    wide_slope, wide_elongation = _shape(blurs, 2, y, x)
    return sharp, sharp - middle, middle - wide, slope, elongation, wide_slope, wide_elongation


@inlined
def _shape(blurs: np.ndarray, level: int, y: int, x: int) -> tuple:
    """The length of the gradient, and the difference between the two principal curvatures."""
    up, down = blurs[level, y, x + 2], blurs[level, y + 4, x + 2]
    left, right = blurs[level, y + 2, x], blurs[level, y + 2, x + 4]
    falling = blurs[level, y + 1, x + 1] + blurs[level, y + 3, x + 3]
    rising = blurs[level, y + 1, x + 3] + blurs[level, y + 3, x + 1]
    dy, dx, stretch, shear = down - up, right - left, up + down - left - right, falling - rising
    return np.sqrt(dy * dy + dx * dx), np.sqrt(stretch * stretch + np.float32(4) * shear * shear)


@kernel
def row_features(blurs: np.ndarray, y: int, out: np.ndarray) -> None:
    """The features of one row of pixels, into ``out`` as (feature, x)."""
    for x in range(out.shape[1]):
        out[0, x] = blurs[0, y + 2, x + 2]
        out[1, x] = blurs[0, y + 2, x + 2] - blurs[1, y + 2, x + 2]
        out[2, x] = blurs[1, y + 2, x + 2] - blurs[2, y + 2, x + 2]
    for x in range(out.shape[1]):
        out[3, x], out[4, x] = _shape(blurs, 1, y, x)
    for x in range(out.shape[1]):
        out[5, x], out[6, x] = _shape(blurs, 2, y, x)


@kernel
def _features_at(blurs: np.ndarray, points: np.ndarray) -> np.ndarray:
    out = np.zeros((FEATURES, len(points)), np.float32)
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        for row in range(int(y), int(np.ceil(y)) + 1):
            for column in range(int(x), int(np.ceil(x)) + 1):
                share = (1 - abs(y - row)) * (1 - abs(x - column))
                found = features(blurs, row, column)
                for f in range(FEATURES):
                    out[f, i] += share * found[f]
    return out
