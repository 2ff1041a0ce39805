"""Cells around nuclei that were found in another channel, which works where cells show no walls.

It is a watershed from the nuclei, on ground that rises with the distance from them and with the dark:
distance / diameter − log light.
"""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.segmentation import watershed

from flimfuse.processing.analysis.cells.segmentation import WORKING_DIAMETER, Outlines, light_of, scaled

_CELL_OVER_NUCLEUS = 2
# In the nuclei's diameters:
_RIM = 0.15  # around a nucleus, which is its cell's however dark
_REACH = 2.5  # beyond which no pixel is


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
