"""What is remembered of a cell, and how cells that have run together are parted."""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.analysis.cells.shapes import ellipse_distance

_PARTING_STEPS = 2


@dataclass(eq=False)
class Track:
    """An ellipse, with the ``level`` of ``Looks``, as it was when the cell last had an object to itself.

    ``credit`` is the frames in which it was found by itself, less those in which it had to be parted from
    another; without any, it was only a part of that one. It is infinite once the cell has touched no other.
    ``splitting`` and ``missing`` count frames in a row.
    """

    number: int
    parent: int
    centre: np.ndarray
    spread: np.ndarray
    area: float
    level: float
    credit: float = 0
    splitting: int = 0
    missing: int = 0


def parted(pixels: np.ndarray, tracks: list[Track]) -> np.ndarray:
    """Which of the cells each pixel (y, x) belongs to: k-means, in which each keeps its ellipse."""
    centres, spreads = np.array([track.centre for track in tracks]), np.array([t.spread for t in tracks])
    for _ in range(_PARTING_STEPS):
        owner = ellipse_distance(pixels[:, None], centres, spreads).argmin(axis=1)
        for place in np.unique(owner):
            centres[place] = pixels[owner == place].mean(axis=0)
    return owner
