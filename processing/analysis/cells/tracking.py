"""Giving each cell one number for as long as it is seen.

A cell is remembered as an ellipse, which the optical flow moves on to the next picture and which is then
linked to an object there. Segmentation errs from frame to frame and cells change slowly, so the past mends
the outlines: cells that have run together are parted again, and a split counts only once it has lasted.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from flimfuse.processing.analysis.cells.motion import CellMotion
from flimfuse.processing.analysis.cells.objects import Objects
from flimfuse.processing.analysis.cells.tracks import Track

_NEAR, _FAR = 1.2, 3.5  # radii: the reach of a link at first, and then among those that are left
_DAUGHTER_REACH = 2.0  # radii from its mother's centre
_DAUGHTER_AREA = 0.8  # the most of its area that a cell keeps when it divides
_SPLIT_FRAMES = 2  # for which two touching parts must be seen before they are two cells
_PATIENCE = 5  # frames for which a lost cell is waited for


class Tracker:
    """The cells of one position. New ones take the next of ``numbers``."""

    def __init__(self, diameter: float, numbers: Iterator[int]) -> None:
        self._motion, self._numbers = CellMotion(diameter), numbers
        self._tracks: list[Track] = []

    def follow(self, labels: np.ndarray, light: np.ndarray, mend: bool) -> tuple[np.ndarray, list[Track]]:
        """The next picture's cells: their image, with label i + 1 for the i-th, and their tracks.

        ``labels`` run from 1. Without ``mend``, the outlines stay exactly as they are.
        """
        centres = np.reshape([track.centre for track in self._tracks], (-1, 2))
        for track, move in zip(self._tracks, self._motion.moves(light, centres), strict=True):
            track.centre, track.missing = track.centre + move, track.missing + 1
        objects = Objects(labels, light)
        objects.link(self._tracks, _NEAR)
        if mend:
            objects.share(self._tracks)
        objects.link(self._tracks, _FAR)
        self._begin_tracks(objects, mend)
        cells, seen = objects.settle()
        self._tracks = [track for track in self._tracks if track.missing <= _PATIENCE]
        return cells, seen

    def _begin_tracks(self, objects: Objects, mend: bool) -> None:
        """An object without a cell is a new one, a daughter, or for now still a part of her mother."""
        shapes, splitting = objects.shapes, set()
        shrunk = [
            (found, track)
            for found, (track, *others) in objects.owners.items()
            if not others and shapes.area[found] < _DAUGHTER_AREA * track.area
        ]
        mothers = KDTree(np.reshape([track.centre for _, track in shrunk], (-1, 2)))
        for found in objects.unclaimed():
            (distance, nearest), parent = mothers.query(shapes.centre[found]), 0
            if shrunk and distance < _DAUGHTER_REACH * math.sqrt(shrunk[nearest][1].area / math.pi):
                sister, mother = shrunk[nearest]
                if mend and (found, sister) in objects.touching and mother.splitting + 1 < _SPLIT_FRAMES:
                    objects.owners[found] = [mother]
                    splitting.add(mother)
                    continue
                parent = mother.number
            looks = shapes.centre[found], shapes.spread[found], shapes.area[found], objects.levels[found]
            self._tracks.append(Track(next(self._numbers), parent, *looks))
            objects.owners[found] = self._tracks[-1:]
        for track in self._tracks:
            track.splitting = track.splitting + 1 if track in splitting else 0
