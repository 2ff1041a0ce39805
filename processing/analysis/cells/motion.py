"""How far each cell has moved since the last picture, by the optical flow at its centre."""

import numpy as np
from scipy.ndimage import map_coordinates

from flimfuse.processing.analysis.cells.segmentation import scaled
from flimfuse.registration.displacement import NODE
from flimfuse.registration.flow import optical_flow

_DIAMETER = 2.5 * NODE  # of a cell in the thumbnail, so that it has nodes of the flow to itself


class CellMotion:
    """Follows the pictures of one position, whose cells are about ``diameter`` pixels across."""

    def __init__(self, diameter: float) -> None:
        self._diameter = diameter
        self._last: np.ndarray | None = None

    def moves(self, picture: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Where ``points`` (y, x) of the last picture have gone in this one, less where they were."""
        last, self._last = self._last, scaled(picture, self._diameter, _DIAMETER)
        if last is None or not len(points) or min(last.shape) < 2 * NODE:
            return np.zeros_like(points)
        flow, scale = optical_flow(last, self._last), np.divide(last.shape, picture.shape)
        nodes = ((points + 0.5) * scale / NODE - 0.5).T
        moves = [map_coordinates(flow[..., axis], nodes, order=1, mode="nearest") for axis in (0, 1)]
        return np.column_stack(moves) / scale
