"""Cells whose membranes are stained: each is a basin of the brightness, out to the crest around it.

As in ``segmentation``, lengths are on the working scale and levels are ratios.
"""

import cv2
import numpy as np
from skimage.measure import label
from skimage.morphology import local_minima, reconstruction
from skimage.segmentation import watershed

from flimfuse.processing.analysis.cells.segmentation import WORKING_DIAMETER, Outlines, noise_after, scaled
from flimfuse.processing.analysis.cells.shapes import Shapes, borders, label_sums

_BLUR = 0.04  # of a diameter: less than a membrane's width, as the microscope shows it
_SPECK = 0.15  # of a diameter: a narrower dark spot, as between two membranes, is no cell
_HAZE = 0.1  # of the membranes' level, below which changes in the dark count less and less
_LEAST_DEPTH = 0.12  # in log brightness, from a basin's floor to the lowest pass out of it
_SHALLOW = 0.4  # of the usual depth: a lower ridge is texture within a cell
_NOISE_MARGIN = 4.0  # standard deviations, which a depth must exceed too
_SUNK = 0.2  # in log brightness below the lowest pass: a pixel so deep is surely inside its cell
_SIZES = 0.3, 4.0  # diameters: a smaller basin is a gap between cells, and a larger one the background
_FULLNESS = 0.75  # a triangle has 0.83, and the background that winds between cells less


def find_walled_cells(picture: np.ndarray, diameter: float) -> Outlines:
    """The cells of about this ``diameter`` in pixels. Each has its half of a membrane that two share."""
    return walled_cells(picture, diameter)[0]


def walled_cells(picture: np.ndarray, diameter: float) -> tuple[Outlines, np.ndarray]:
    """Also the area of each that lies well below all of its membrane."""
    small, diameter = scaled(picture, diameter), min(diameter, WORKING_DIAMETER)
    smooth = cv2.GaussianBlur(small, (0, 0), blur := max(_BLUR * diameter, 0.6))
    dark, bright = np.quantile(smooth[::2, ::2], [0.01, 0.95]).tolist()
    haze = max(_HAZE * (bright - dark), _NOISE_MARGIN * noise_after(small, smooth, blur) / _SUNK, 1e-30)
    light = np.maximum(smooth - dark, 0)
    speck = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(_SPECK * diameter) | 1,) * 2)
    level = cv2.morphologyEx(np.log(light + haze), cv2.MORPH_CLOSE, speck)
    basins, depth = _basins(level, _LEAST_DEPTH)
    if (shallow := _SHALLOW * float(np.quantile(depth[::2, ::2], 0.8))) > _LEAST_DEPTH:
        basins, depth = _basins(level, shallow)
    shapes = Shapes.of(basins)
    sized = (shapes.diameter > _SIZES[0] * diameter) & (shapes.diameter < _SIZES[1] * diameter)
    kept = np.append(False, sized & (shapes.fullness > _FULLNESS) & (len(sized) > 1))
    labels = (np.cumsum(kept, dtype=np.int32) * kept).take(basins)
    found = Outlines(labels, light, (labels > 0) - np.float32(0.5), labels == 0, seams=False)
    return found, label_sums(labels, (depth / _SUNK).clip(0, 1), int(kept.sum()))


def _basins(level: np.ndarray, least_depth: float) -> tuple[np.ndarray, np.ndarray]:
    """Those that are so deep, from 1, and how far each pixel lies below the lowest pass out of its own."""
    floors = local_minima(reconstruction(level + least_depth, level, "erosion"))
    basins = watershed(level, label(floors)).astype(np.int32)
    lowest, crests = np.full(basins.max() + 1, level.max()), borders(basins)
    np.minimum.at(lowest, basins.take(crests).ravel(), np.tile(level.take(crests).max(axis=0), 2))
    return basins, lowest.take(basins) - level
