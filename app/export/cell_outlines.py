"""Each frame's numbered cells: found in its picture, or taken from the user's label images."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Protocol

import numpy as np

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.export.cell_finding import CellMethod
from flimfuse.export.cell_plan import Sighting, channel_of
from flimfuse.processing.analysis.cells.carrying import Carrier
from flimfuse.processing.analysis.cells.growing import grow_cells
from flimfuse.processing.analysis.cells.membranes import find_walled_cells
from flimfuse.processing.analysis.cells.segmentation import WORKING_DIAMETER, Outlines, find_cells
from flimfuse.processing.analysis.cells.shapes import Shapes, runs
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
        starts, found = runs(image)
        numbers = np.union1d(found, np.uint32(0))
        labels = np.searchsorted(numbers, found).astype(np.int32).repeat(np.diff(starts, append=image.size))
        return cls(labels.reshape(image.shape), numbers[1:], np.zeros_like(numbers[1:]))

    @property
    def image(self) -> np.ndarray:
        return np.append(np.uint32(0), self.numbers).take(self.labels)


Finish = Callable[[], NumberedCells]


class Outliner(Protocol):
    """Only ``follow`` needs the sightings in order. The steps around it can run on any thread."""

    def prepare(self, sighting: Sighting) -> Any: ...

    def follow(self, sighting: Sighting, prepared: Any) -> Finish: ...


class FoundOutlines:
    """No two cells of the run have the same number. If the sightings are of nuclei, cells are grown."""

    def __init__(self, finding: CellMethod, shape: tuple[int, int]) -> None:
        self._diameter, self._shape, numbers = finding.diameter, shape, count(1)
        self._grown_in = None if finding.nuclei is None else finding.channel
        self._find = find_walled_cells if finding.membranes else find_cells
        self._trackers = defaultdict[tuple, Tracker](
            lambda: Tracker(min(finding.diameter, WORKING_DIAMETER), numbers)
        )

    def prepare(self, sighting: Sighting) -> Outlines:
        return self._find(sighting.frame.intensity, self._diameter)

    def follow(self, sighting: Sighting, found: Outlines) -> Finish:
        labels, tracks = self._trackers[sighting.series].follow(found.labels, found.light, mend=True)
        body = next((frame for frame in sighting.served if channel_of(frame) == self._grown_in), None)

        def finish() -> NumberedCells:
            cells = (
                grow_cells(labels, body.intensity, self._diameter) if body else replace(found, labels=labels)
            )
            return NumberedCells.tracked(cells.enlarged(self._shape), tracks)

        return finish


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

    def prepare(self, sighting: Sighting) -> np.ndarray:
        return sighting.frame.intensity

    def follow(self, sighting: Sighting, picture: np.ndarray) -> Finish:
        cells = self._next(sighting, picture)
        return lambda: cells

    def _read(self, sighting: Sighting, picture: np.ndarray) -> NumberedCells:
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

    def _carried(self, sighting: Sighting, picture: np.ndarray) -> NumberedCells:
        if sighting.series not in self._carriers:
            first = self._read(sighting, picture)
            self._carriers[sighting.series] = Carrier(first.labels, picture), first
        carrier, first = self._carriers[sighting.series]
        return replace(first, labels=carrier.follow(picture))

    def _linked(self, sighting: Sighting, picture: np.ndarray) -> NumberedCells:
        given = self._read(sighting, picture)
        if sighting.series not in self._trackers:
            if not len(given.numbers):
                return given
            numbers = chain(given.numbers.tolist(), count(int(given.numbers[-1]) + 1))
            self._trackers[sighting.series] = Tracker(Shapes.of(given.labels).typical_diameter, numbers)
        tracker = self._trackers[sighting.series]
        return NumberedCells.tracked(*tracker.follow(given.labels, picture, mend=False))
