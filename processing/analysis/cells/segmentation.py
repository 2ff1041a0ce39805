"""Cells in a fluorescence picture: a threshold, then a watershed on the distance from their walls.

The picture is first scaled so that a cell is ``WORKING_DIAMETER`` pixels across. Every length here is on that
scale, and every level is a ratio, so neither magnification nor bleaching changes the outlines.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from skimage.filters import threshold_otsu

from flimfuse.processing.analysis.cells.basins import split_cells
from flimfuse.processing.analysis.cells.shapes import Shapes, borders, label_sums
from flimfuse.processing.analysis.cells.walls import find_walls

WORKING_DIAMETER = 24.0
_BLUR = 0.035  # of a diameter: it hides noise and organelles, and keeps the seam between two cells
_BACKGROUND_WIDTH = 6  # diameters: light that is even over a wider square is no cell's
_NOISE_MARGIN = 7.0  # standard deviations above the background, which is itself about 3 below the mean
_BRIGHT = 0.9  # the share of the light that is in pixels no brighter than the bright cells
_FAINTEST = 0.03  # of the bright cells' level: what is fainter counts as haze
_EDGE_LEVEL = 0.3  # of a cell's own brightness: where its outline runs against the background


@dataclass(frozen=True, eq=False)
class Outlines:
    """On the working scale: the ``labels``, and the ``light`` above the background. ``margin`` is positive
    inside the cells and passes smoothly through 0 at their edges. ``walls`` are where the light changes.
    With ``seams``, the line where two cells' light mixes is left to neither.
    """

    labels: np.ndarray
    light: np.ndarray
    margin: np.ndarray
    walls: np.ndarray
    seams: bool = True

    def enlarged(self, shape: tuple[int, ...]) -> np.ndarray:
        """The labels on the picture's own grid."""
        labels, parted = self.labels, _without_seams(self.labels) if self.seams else self.labels
        if labels.shape == shape:
            return parted
        between = np.minimum(shape, np.multiply(labels.shape, 3))[::-1].tolist()
        finer = cv2.resize(_widened(labels), between, interpolation=cv2.INTER_NEAREST_EXACT)
        rounded = cv2.medianBlur(finer, 5).astype(np.int32)
        large = cv2.resize(rounded, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        margin = np.where(parted == labels, self.margin, -np.abs(self.margin))
        return large * (cv2.resize(margin, shape[::-1], interpolation=cv2.INTER_LINEAR) > 0)


def scaled(picture: np.ndarray, diameter: float, wanted: float = WORKING_DIAMETER) -> np.ndarray:
    """Shrunk until a cell is at most ``wanted`` pixels across. Unknown pixels become dark."""
    picture = picture.astype(np.float32, copy=False)
    if not (known := np.isfinite(picture)).all():
        picture = np.where(known, picture, np.quantile(picture[known][::7], 0.05) if known.any() else 0)
    size = [max(round(length * min(wanted / diameter, 1)), 1) for length in picture.shape[::-1]]
    return cv2.resize(picture.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)


def find_cells(picture: np.ndarray, diameter: float) -> Outlines:
    """The cells of about this ``diameter`` in pixels."""
    small, diameter = scaled(picture, diameter), min(diameter, WORKING_DIAMETER)
    light, level, threshold = light_of(small, diameter)
    walls = find_walls(level, light > threshold, diameter)
    labels = split_cells((light > threshold) | ~walls, walls, diameter)
    margin = _margin(light, labels, walls, threshold)
    return Outlines(labels * (margin > 0), light, margin, walls)


def light_of(small: np.ndarray, diameter: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The light above the background, its log, and the threshold of it."""
    blur = max(_BLUR * diameter, 0.6)
    smooth = cv2.GaussianBlur(small, (0, 0), blur)
    light = np.maximum(smooth - _background(smooth, diameter), 0)
    floor = np.float32(
        max(_NOISE_MARGIN * noise_after(small, smooth, blur), 1e-5 * np.abs(smooth).max(), 1e-30)
    )
    return light, *_log_level(light, floor)


def noise_after(small: np.ndarray, smooth: np.ndarray, blur: float) -> float:
    """The standard deviation that white noise keeps after the blur, from what the blur took away."""
    kernel = cv2.getGaussianKernel(9, blur)
    kept = np.sum(kernel**2)
    taken = 1.4826 * np.median(np.abs(small - smooth)[::2, ::2])
    return float(taken * kept / np.sqrt(1 - 2 * kernel.max() ** 2 + kept**2))


def _background(smooth: np.ndarray, diameter: float) -> np.ndarray:
    """A grey opening, on a grid of a quarter of a diameter."""
    step = max(round(diameter / 4), 1)
    square = np.ones((4 * _BACKGROUND_WIDTH + 1,) * 2, np.uint8)
    opened = cv2.morphologyEx(smooth[::step, ::step], cv2.MORPH_OPEN, square)
    return cv2.resize(cv2.blur(opened, (9, 9)), smooth.shape[::-1])


def _log_level(light: np.ndarray, floor: np.float32) -> tuple[np.ndarray, float]:
    """The log of the light, and Otsu's threshold of it, which keeps dim cells beside bright ones."""
    sample = light[::2, ::2].ravel()
    if not (above := np.sort(sample[sample > floor])).size:
        return np.zeros_like(light), np.inf
    shares = np.cumsum(above, dtype=float)
    bright = above[np.searchsorted(shares, _BRIGHT * shares[-1])]
    haze = np.float32(floor + _FAINTEST * bright)
    otsu = np.exp(threshold_otsu(np.log(sample + haze))) - haze
    return np.log(light + haze), float(max(min(otsu, 2 * _FAINTEST * bright), floor))


def _margin(light: np.ndarray, labels: np.ndarray, walls: np.ndarray, threshold: float) -> np.ndarray:
    """By how much the light exceeds the level of the nearest cell's edge. Inside its walls it must."""
    core, count = (labels > 0) & ~walls, int(labels.max())
    own = np.append(0, label_sums(labels * core, light, count) / Shapes.of(labels * core, count).area.clip(1))
    edge = np.fmax(_EDGE_LEVEL * own, min(threshold, light.max())).astype(np.float32)
    margin = light - edge.take(_widened(labels).astype(np.intp))
    return np.copysign(margin, (core | (labels > 0) & (margin > 0)) - np.float32(0.5))


def _without_seams(labels: np.ndarray) -> np.ndarray:
    labels = labels.copy()
    labels.put(borders(labels), 0)
    return labels


def _widened(labels: np.ndarray) -> np.ndarray:
    """By a pixel, into the background."""
    labels = labels.astype(np.float32)
    return labels + (labels == 0) * cv2.dilate(labels, np.ones((3, 3), np.uint8))
