"""One picture's objects, as the cells of the pictures before it claim them."""

import math

import numpy as np

from flimfuse.processing.analysis.cells.linking import Looks, link
from flimfuse.processing.analysis.cells.shapes import Shapes, borders, label_sums
from flimfuse.processing.analysis.cells.tracks import Track, parted

_ROOM = 0.65  # an object holds several cells only if it has this share of their areas
_CLUMP_SIZE, _CLUMP_FULLNESS = 1.15, 0.98  # a clump is wider than the median cell, and no ellipse
_GROWTH = 1.1  # the most that a cell's area grows in a frame: more is a neighbour that has joined it


class Objects:
    """Object i has the label i + 1. ``owners`` has the cells of those that are claimed."""

    def __init__(self, labels: np.ndarray, light: np.ndarray) -> None:
        self.labels, self.shapes = labels, Shapes.of(labels)
        self.owners: dict[int, list[Track]] = {}
        first, second = (labels.take(borders(labels)) - 1).tolist()
        self.touching = {*zip(first, second, strict=True), *zip(second, first, strict=True)}
        area = self.shapes.area
        means = label_sums(labels, light, len(area)) / area.clip(1)
        levels = np.log(np.fmax(means, 1e-30))
        self.levels = levels - (np.median(levels[area > 0]) if area.any() else 0)

    def unclaimed(self) -> list[int]:
        return [found for found in np.flatnonzero(self.shapes.area).tolist() if found not in self.owners]

    def link(self, tracks: list[Track], reach: float) -> None:
        """Pair the cells and objects that are still free."""
        tracks, free = self._waiting(tracks), self.unclaimed()
        known = Looks(*(np.array([getattr(track, name) for track in tracks]) for name in Looks._fields))
        seen = Looks(self.shapes.centre[free], self.shapes.area[free], self.levels[free])
        self.owners |= {free[found]: [tracks[cell]] for cell, found in link(known, seen, reach).items()}

    def share(self, tracks: list[Track]) -> None:
        """A cell with no object of its own is part of the one that it lies in, if that has the room.

        One without credit is given up, unless the object looks like a clump.
        """
        shapes = self.shapes
        clump = (shapes.diameter > _CLUMP_SIZE * shapes.typical_diameter) & (
            shapes.fullness < _CLUMP_FULLNESS
        )
        for track in self._waiting(tracks):
            place = np.rint(track.centre).astype(int)
            if (place < 0).any() or (place >= self.labels.shape).any():
                continue
            found = int(self.labels[tuple(place)]) - 1
            sharing = [*self.owners.get(found, ()), track]
            roomy = found >= 0 and shapes.area[found] >= _ROOM * sum(other.area for other in sharing)
            if roomy and (clump[found] or all(other.credit > 0 for other in sharing)):
                self.owners[found] = sharing

    def settle(self) -> tuple[np.ndarray, list[Track]]:
        """The cells' image and their tracks, which take in what was seen. Every object must be claimed."""
        seen = sorted(self._claimants(), key=lambda track: track.number)
        label = {track: place + 1 for place, track in enumerate(seen)}
        table = np.zeros(len(self.shapes.area) + 1, np.int32)
        table[np.fromiter(self.owners, int) + 1] = [label[sharing[0]] for sharing in self.owners.values()]
        cells, shared, in_touch = table.take(self.labels), set[Track](), {a for a, _ in self.touching}
        for found, sharing in self.owners.items():
            if len(sharing) > 1:
                pixels = np.column_stack(np.divmod(np.flatnonzero(self.labels == found + 1), cells.shape[1]))
                cells[tuple(pixels.T)] = np.take([label[t] for t in sharing], parted(pixels, sharing))
                shared.update(sharing)
            else:
                sharing[0].credit += 1 if found in in_touch else math.inf
                sharing[0].level = self.levels[found]
        shapes = Shapes.of(cells, len(seen))
        for track, area, centre, spread in zip(seen, shapes.area, shapes.centre, shapes.spread, strict=True):
            if area:
                track.centre, track.missing = centre, 0
            if track in shared:
                track.credit -= 1
            else:
                size = min(area, _GROWTH * track.area)
                track.area, track.spread = size, spread * size / area
        return cells, seen

    def _claimants(self) -> set[Track]:
        return {track for sharing in self.owners.values() for track in sharing}

    def _waiting(self, tracks: list[Track]) -> list[Track]:
        taken = self._claimants()
        return [track for track in tracks if track not in taken]
