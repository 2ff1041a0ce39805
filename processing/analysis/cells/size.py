"""How large a picture's cells are: the size at which most of it comes out as whole, walled, rounded cells."""

import math

import cv2
import numpy as np

from flimfuse.processing.analysis.cells.segmentation import Outlines, find_cells
from flimfuse.processing.analysis.cells.shapes import Shapes, label_sums

SMALLEST_DIAMETER = 6.0
_STEP = math.sqrt(2)
_MOST_DIAMETERS = 32  # a trial looks at a square of so many diameters, around the brightest part
_SIZE_RANGE = 0.5  # the standard deviation of log diameter within which an object counts for a trial
_FULLNESS_POWER = 8  # an ellipse counts fully, a square for 0.7, and two discs that touch for 0.3


def cell_diameter(picture: np.ndarray) -> float | None:
    """In pixels. None if the picture has no cells."""
    trials = _STEP ** np.arange(
        math.log(SMALLEST_DIAMETER * _STEP, _STEP), math.log(min(picture.shape), _STEP)
    )
    scored = [_scored(picture, diameter) for diameter in trials]
    score, diameter = max(scored, default=(0.0, 0.0))
    return max(round(float(diameter), 1), SMALLEST_DIAMETER) if score > 0 else None


def _scored(picture: np.ndarray, diameter: float) -> tuple[float, float]:
    """The share of the light that lies in good cells of about this size, and their mean diameter."""
    part = _brightest_part(picture, round(_MOST_DIAMETERS * diameter))
    found = find_cells(part, diameter)
    if not found.labels.any():
        return 0.0, diameter
    shapes = Shapes.of(found.labels)
    sizes = np.log(shapes.diameter.clip(1) * part.shape[1] / found.labels.shape[1] / diameter)
    light = label_sums(found.labels, found.light, len(sizes))
    whole = np.nanmean((part[::2, ::2] - np.nanquantile(part[::2, ::2], 0.05)) ** 2) * found.labels.size
    good = (
        light**2
        / shapes.area.clip(1)
        / whole
        * shapes.fullness.clip(0, 1) ** _FULLNESS_POWER
        * _walled(found)
    )
    good *= np.exp(-((sizes / _SIZE_RANGE) ** 2) / 2)
    return float(good.sum()), diameter * math.exp(np.sum(good * sizes) / (good.sum() + 1e-30))


def _walled(found: Outlines) -> np.ndarray:
    """The share of each outline that runs along a wall, and not through a neck or off the picture."""
    labels = np.pad(found.labels, 1).astype(np.float32)
    rim = (cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0)[1:-1, 1:-1]
    owner, count = found.labels[rim], found.labels.max() + 1
    return (np.bincount(owner, found.walls[rim], count) / np.bincount(owner, minlength=count).clip(1))[1:]


def _brightest_part(picture: np.ndarray, side: int) -> np.ndarray:
    starts = [np.unique(np.linspace(0, max(length - side, 0), 4).astype(int)) for length in picture.shape]
    parts = [picture[y : y + side, x : x + side] for y in starts[0] for x in starts[1]]
    return max(parts, key=lambda part: np.nansum(part[::4, ::4]))
