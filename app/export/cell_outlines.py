"""Each frame's numbered cells: found in its picture, or taken from the user's label images."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_parallel
from flimfuse.export.cell_plan import Sighting
from flimfuse.processing.analysis.cells.carrying import Carrier
from flimfuse.processing.analysis.cells.segmentation import WORKING_DIAMETER, find_cells
from flimfuse.processing.analysis.cells.shapes import Shapes
from flimfuse.processing.analysis.cells.tracking import Tracker
from flimfuse.processing.analysis.cells.tracks import Track
from flimfuse.registration.homography import register_labels
from flimfuse.storage.formats.volume import Volume


@dataclass(frozen=True, eq=False)
class NumberedCells:
    """Label i + 1 is the cell ``numbers[i]``, which came from ``parents[i]``, or from none if that is 0."""

    labels: np.ndarray
    numbers: np.ndarray
    parents: np.ndarray

    @classmethod
    def tracked(cls, labels: np.ndarray, tracks: list[Track]) -> "NumberedCells":
        return cls(labels, *np.array([[t.number for t in tracks], [t.parent for t in tracks]], np.uint32))

    @classmethod
    def given(cls, image: np.ndarray) -> "NumberedCells":
        numbers = np.union1d(image, np.uint32(0))
        return cls(np.searchsorted(numbers, image).astype(np.int32), numbers[1:], np.zeros_like(numbers[1:]))

    @property
    def image(self) -> np.ndarray:
        return np.append(np.uint32(0), self.numbers).take(self.labels)


Outliner = Callable[[list[Sighting]], list[NumberedCells]]
"""It is given all of a run's sightings in order, a few at a time."""


def found_outlines(diameter: float, shape: tuple[int, int]) -> Outliner:
    """No two cells of the run have the same number."""
    numbers = count(1)
    trackers = defaultdict[tuple, Tracker](lambda: Tracker(min(diameter, WORKING_DIAMETER), numbers))

    def outline(batch: list[Sighting]) -> list[NumberedCells]:
        found = in_parallel(lambda sighting: find_cells(sighting.frame.intensity, diameter), batch)
        followed = [
            (own, *trackers[sighting.series].follow(own.labels, own.light, mend=True))
            for sighting, own in zip(batch, found, strict=True)
        ]
        return in_parallel(lambda f: NumberedCells.tracked(f[0].enlarged(f[1], shape), f[2]), followed)

    return outline


class GivenOutlines:
    """From an image for every sighting, or for the first at each position. The first ones' numbers are kept.

    Images that are ``tracked`` already keep all their numbers.
    """

    def __init__(self, stack: Volume, sightings: list[Sighting], tracked: bool) -> None:
        positions = len({sighting.series for sighting in sightings})
        if len(stack) not in (positions, len(sightings)):
            raise FlimfuseError(
                f"The labels are {len(stack)} images. Give one for each frame that is outlined "
                f"({len(sightings)}), or one for the first frame at each position and z ({positions})."
            )
        self._images = iter(stack)
        self._next = self._carried if len(stack) < len(sightings) else self._read if tracked else self._linked
        self._carriers: dict[tuple, tuple[Carrier, NumberedCells]] = {}
        self._trackers: dict[tuple, Tracker] = {}

    def __call__(self, batch: list[Sighting]) -> list[NumberedCells]:
        return [self._next(sighting) for sighting in batch]

    def _read(self, sighting: Sighting) -> NumberedCells:
        image, frame = next(self._images), sighting.frame
        results, camera = frame.run.results, frame.run.info.streams.get("camera")
        assert results
        if image.shape == results.shape:
            return NumberedCells.given(image)
        if camera and image.shape == camera.shape and not frame.run.camera_only:
            return NumberedCells.given(
                register_labels(image, results.registrations[frame.record.registration])
            )
        raise FlimfuseError(
            f"The labels are {shape_text(image.shape)}, but the run's images are {shape_text(results.shape)}."
        )

    def _carried(self, sighting: Sighting) -> NumberedCells:
        picture = sighting.frame.intensity
        if sighting.series not in self._carriers:
            first = self._read(sighting)
            self._carriers[sighting.series] = Carrier(first.labels, picture), first
        carrier, first = self._carriers[sighting.series]
        return replace(first, labels=carrier.follow(picture))

    def _linked(self, sighting: Sighting) -> NumberedCells:
        given = self._read(sighting)
        if sighting.series not in self._trackers:
            if not len(given.numbers):
                return given
            numbers = chain(given.numbers.tolist(), count(int(given.numbers[-1]) + 1))
            self._trackers[sighting.series] = Tracker(Shapes.of(given.labels).typical_diameter, numbers)
        tracker = self._trackers[sighting.series]
        return NumberedCells.tracked(*tracker.follow(given.labels, sighting.frame.intensity, mend=False))
