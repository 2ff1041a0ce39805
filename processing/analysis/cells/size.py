"""How to find a picture's cells: the way and the size at which most of it comes out as rounded cells."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from flimfuse.processing.analysis.cells.membranes import walled_cells
from flimfuse.processing.analysis.cells.segmentation import Outlines, find_cells
from flimfuse.processing.analysis.cells.shapes import Shapes, label_sums

SMALLEST_DIAMETER = 6.0
_STEP = math.sqrt(2)
_MOST_DIAMETERS = 32  # a trial looks at a square of so many diameters, around the brightest part
_SIZE_RANGE = 0.5  # the standard deviation of log diameter within which an object counts for a trial
_FULLNESS_POWER = 8  # an ellipse counts fully, a square for 0.7, and two discs that touch for 0.3
_SURE = 0.4  # a score of bright cells that membranes never reach, since their cells are polygons
_FEWEST_ACROSS = 4  # cells: a few basins can be found in any picture
_LEAST_WALLED = 0.1  # the score that the gaps between bright cells, or between filaments, can reach


class Judgement(NamedTuple):
    """``score`` is the share of the picture in good cells, which are within ``membranes`` or else bright."""

    score: float
    diameter: float
    membranes: bool


def judged(
    picture: np.ndarray, diameter: float | None = None, membranes: bool | None = None
) -> Judgement | None:
    """The best way to find a picture's cells, of those that are left open. None if it has no cells."""
    ends = math.log(SMALLEST_DIAMETER * _STEP, _STEP), math.log(min(picture.shape), _STEP)
    trials = [diameter] if diameter else (_STEP ** np.arange(*ends)).tolist()
    ways = [] if membranes else [Judgement(*_bodies(picture, size), False) for size in trials]
    best = max(ways, default=Judgement(0.0, 0.0, False))
    if membranes or (membranes is None and best.score < _SURE):
        sizes = (size for size in trials if membranes or _FEWEST_ACROSS * size <= min(picture.shape))
        walled = (Judgement(*_membranes(picture, size), True) for size in sizes)
        best = max([best, *(way for way in walled if membranes or way.score > _LEAST_WALLED)])
    return best._replace(diameter=max(round(best.diameter, 1), SMALLEST_DIAMETER)) if best.score > 0 else None


def cell_diameter(picture: np.ndarray) -> float | None:
    """Of bright cells, in pixels. None if the picture has none."""
    return found.diameter if (found := judged(picture, membranes=False)) else None


def _bodies(picture: np.ndarray, diameter: float) -> tuple[float, float]:
    """The share of the light that lies in good cells of about this size, and their mean diameter."""
    part = _brightest_part(picture, round(_MOST_DIAMETERS * diameter))
    found = find_cells(part, diameter)
    if not found.labels.any():
        return 0.0, diameter
    shapes = Shapes.of(found.labels)
    light = label_sums(found.labels, found.light, len(shapes.area))
    whole = np.nanmean((part[::2, ::2] - np.nanquantile(part[::2, ::2], 0.05)) ** 2) * found.labels.size
    shares = light**2 / shapes.area.clip(1) / whole * _walled(found)
    return _good(shares, shapes, part.shape[1] / found.labels.shape[1], diameter)


def _membranes(picture: np.ndarray, diameter: float) -> tuple[float, float]:
    """The same, with the share of the area that lies within membranes."""
    part = _brightest_part(picture, round(_MOST_DIAMETERS / 2 * diameter))
    found, within = walled_cells(part, diameter)
    scale = part.shape[1] / found.labels.shape[1]
    return _good(within / found.labels.size, Shapes.of(found.labels), scale, diameter)


def _good(shares: np.ndarray, shapes: Shapes, scale: float, diameter: float) -> tuple[float, float]:
    """Each object's share counts as far as it is rounded, and of this ``diameter`` at that ``scale``."""
    sizes = np.log(shapes.diameter.clip(1) * scale / diameter)
    good = shares * shapes.fullness.clip(0, 1) ** _FULLNESS_POWER * np.exp(-((sizes / _SIZE_RANGE) ** 2) / 2)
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
