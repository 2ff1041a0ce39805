"""Where one cell ends: at the background, or at a step, seam or ridge in the brightness that leads to it."""

import cv2
import numpy as np

from flimfuse.processing.analysis.cells.shapes import Shapes

_LEAST_CHANGE = 0.14  # of the log brightness over three pixels
_OVER_TEXTURE = 2.0  # how many times the usual change inside cells a wall must have
_NUCLEUS = 0.2, 0.9  # the diameter of a dark nucleus, as a share of its cell's
_NUCLEUS_FULLNESS = 0.9  # it is rounder than a gap between cells


def find_walls(level: np.ndarray, lit: np.ndarray, diameter: float) -> np.ndarray:
    """From the log of the light. The rim of a nucleus or a vesicle leads nowhere, and so is no wall."""
    change = cv2.morphologyEx(level, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    texture = np.quantile(change[lit][::3], 0.35) if lit.any() else 0.0
    background = _background(lit, diameter)
    barrier = (change > max(_LEAST_CHANGE, _OVER_TEXTURE * texture)) | background
    count, parts = cv2.connectedComponents(barrier.view(np.uint8))
    leads = np.zeros(count, bool)
    for reached in (parts[background], parts[0], parts[-1], parts[:, 0], parts[:, -1]):
        leads[reached] = True
    return leads.take(parts) & barrier


def _background(lit: np.ndarray, diameter: float) -> np.ndarray:
    """What is not lit, less the dark nuclei."""
    count, holes, figures, _ = cv2.connectedComponentsWithStats((~lit).view(np.uint8), connectivity=4)
    size = 2 * np.sqrt(figures[:, cv2.CC_STAT_AREA] / np.pi) / diameter
    nucleus = (size > _NUCLEUS[0]) & (size < _NUCLEUS[1])
    nucleus[1:] &= Shapes.of(holes * nucleus.take(holes), count - 1).fullness > _NUCLEUS_FULLNESS
    return ~(lit | nucleus.take(holes))
