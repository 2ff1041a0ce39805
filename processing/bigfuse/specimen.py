"""Where the specimen is."""

import math

import cv2
import numpy as np
from scipy.ndimage import grey_closing

_SMOOTHING = 5
_SIGNIFICANT = 8.0  # standard deviations above the darkest cells, which lie two below the background


def foregrounds(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """The cells of each view that stand out from its background, by their light or by their contrast."""
    window, noise = (_SMOOTHING, _SMOOTHING), _noise(first, second)
    smooth = [cv2.blur(view, window) for view in (first, second)]
    light = np.vstack([view - np.quantile(view[::3, ::3], 0.02) for view in smooth]).clip(0)
    pairs = zip((first, second), smooth, strict=True)
    contrast = np.vstack([cv2.blur(cv2.absdiff(view, mean), window) for view, mean in pairs])
    found = _above(light, _SIGNIFICANT * noise / _SMOOTHING) | _above(contrast, 1.5 * noise)
    halves, speck = np.split(found.view(np.uint8), 2), np.ones((3, 3), np.uint8)
    return [cv2.morphologyEx(half, cv2.MORPH_OPEN, speck).view(bool) for half in halves]


def _above(values: np.ndarray, noise: float) -> np.ndarray:
    """Otsu's threshold, on the logarithm so that bright objects do not raise it, and above ``noise``."""
    most = float(values.max())
    least = max(noise, 1e-3 * most, 1e-6)
    top = math.log1p(most / least) + 1e-6
    levels = cv2.convertScaleAbs(cv2.log(values / least + 1), alpha=255 / top)
    otsu = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0]
    return values > least * max(1, math.expm1(otsu * top / 255))


def extent(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Each column's first row of specimen, and the row after its last. Both are 0 where there is none.

    Each edge is taken from the foreground of the view that is lit there, so ghosts beyond it stay outside.
    Gaps narrower than an eighth of the field are bridged, as between the nuclei of one tissue.
    """
    if not (upper.any() and lower.any()):
        upper = lower = upper | lower
    height, gap = len(upper), upper.shape[1] // 8
    reaches = [(height - mask.argmax(axis=0)) * mask.any(axis=0) for mask in (upper, lower[::-1])]
    rise, stop = grey_closing(np.pad(reaches, ((0, 0), (gap, gap))), (1, gap))[:, gap:-gap]
    return np.array([height - rise, stop]) * (height - rise < stop)


def _noise(first: np.ndarray, second: np.ndarray) -> float:
    """A cell's standard deviation, from the finest diagonal detail of the smoother view."""
    across = (view[:, :-1:2] - view[:, 1::2] for view in (first, second))
    details = (rows[:-1:2] - rows[1::2] for rows in across)
    return min(float(np.median(np.abs(detail[::2, ::2]))) for detail in details) / (2 * 0.6745)
