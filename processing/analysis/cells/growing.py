"""Cells around nuclei that were found in another channel, which works where cells show no walls.

It is a watershed from the nuclei, on ground that rises with the distance from them and with the dark:
distance / diameter − log light.
"""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.segmentation import watershed

from flimfuse.processing.analysis.cells.segmentation import (
    WORKING_DIAMETER,
    Outlines,
    find_cells,
    light_of,
    scaled,
)
from flimfuse.processing.analysis.cells.size import Judgement

_CELL_OVER_NUCLEUS = 2
# In the nuclei's diameters:
_RIM = 0.15  # around a nucleus, which is its cell's however dark
_REACH = 2.5  # beyond which no pixel is
# What another channel's objects must be, to be taken for the cells' nuclei:
_CLEAR = 0.75  # of the cells' own score, so about as easy to find
_WIDTH = 0.3  # of the cells' diameter: smaller ones are organelles
_SERVED = 0.9  # of the light, in the cells grown around them: with less, only some cells have one
_ROOM = 0.6  # the most of those cells' area that they take: with more, they are the cells themselves


def grow_cells(nuclei: np.ndarray, picture: np.ndarray, diameter: float) -> Outlines:
    """``nuclei`` are labels on the working scale, and ``diameter`` is theirs in the picture's pixels."""
    small, diameter = scaled(picture, diameter), min(diameter, WORKING_DIAMETER)
    light, level, threshold = light_of(small, _CELL_OVER_NUCLEUS * diameter)
    away = cv2.distanceTransform((nuclei == 0).view(np.uint8), cv2.DIST_L2, 5) / diameter
    lit = (light > threshold) | (nuclei > 0)
    lit = (lit | binary_fill_holes(lit) & (away < _RIM)) & (away < _REACH)
    ground = away - level
    labels = watershed(np.where(away < _RIM, ground.min(), ground), nuclei, mask=lit)
    return Outlines(labels, light, (labels > 0) - np.float32(0.5), ~lit)


def are_nuclei(marker: np.ndarray, objects: Judgement, picture: np.ndarray, cells: Judgement) -> bool:
    """Whether the objects in the picture of a ``marker`` are the nuclei of the cells in another."""
    if objects.score < _CLEAR * cells.score or objects.diameter < _WIDTH * cells.diameter:
        return False
    nuclei = find_cells(marker, objects.diameter).labels
    grown = grow_cells(nuclei, picture, objects.diameter)
    inside = grown.labels > 0
    return bool(
        grown.light[inside].sum() > _SERVED * grown.light.sum() and np.mean(nuclei[inside] > 0) < _ROOM
    )
