"""Cells' outlines and traces in a run that may still grow, worked out a little at a time.

Cells are followed through every position in the order taken, so they get the numbers that ``trace_cells``
gives them. They are measured only in the frames that are asked for.
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.cell_finding import CellMethod, CellOptions
from flimfuse.export.cell_outlines import FoundOutlines
from flimfuse.export.cell_plan import Outlined, Sighting, channel_of
from flimfuse.export.cell_store import OutlineStore
from flimfuse.export.columns import column_of, label_columns
from flimfuse.export.previews import is_preview
from flimfuse.export.stacks import Stacks
from flimfuse.processing.analysis.cells.shapes import polygons
from flimfuse.runs.inspection import Inspection
from flimfuse.storage.run.reader import Run, StoredFrame

_MOST_POINTS = 300


class Courses(NamedTuple):
    """``values`` and their standard ``errors`` are (cell, time), and NaN where a cell was not measured."""

    frames: np.ndarray
    times: np.ndarray
    cells: np.ndarray
    values: np.ndarray
    errors: np.ndarray


class _Measured(NamedTuple):
    """With the outlines of the frame ``source``. ``maps`` have each cell's value and error."""

    source: int
    cells: np.ndarray
    maps: dict[str, np.ndarray]


class LiveCells:
    """For one set of results, and one thread at a time. The options are those of ``trace_cells``.

    ``finding`` is how the cells are found, once that is settled.
    """

    def __init__(
        self,
        run: Run,
        stacks: Stacks,
        channel: int | str | None = None,
        nuclei: int | str | None = None,
        diameter: float | None = None,
        membranes: bool | None = None,
    ) -> None:
        if run.results is None:
            raise FlimfuseError(f"{run.path} holds raw data only.")
        self._wanted = CellOptions(channel, nuclei, diameter, membranes)
        self.finding: CellMethod | None = None
        self._run, self._stacks, self._shape = run, stacks, run.results.shape
        self._outlined, self._store = Outlined(stacks), OutlineStore(self._shape)
        self._finder: FoundOutlines | None = None
        self._passed = 0
        self._measured: dict[int, _Measured] = {}

    def advance(self, index: int, budget_s: float, growing: bool) -> bool:
        """Work towards the traces through a frame, for about so long. True once they are up to date.

        While the run is ``growing``, a frame that waits for its result is waited for.
        """
        deadline = time.monotonic() + budget_s
        if not (self.finding or self._begin(growing)):
            return False
        while self._follow_next(growing) and time.monotonic() < deadline:
            pass
        deadline = max(deadline, time.monotonic() + budget_s / 2)  # the traces grow while it catches up
        for frame, source in self._unmeasured(index):
            self._measured[frame.record.index] = self._measure(frame, source)
            if time.monotonic() > deadline:
                return False
        return self._passed == len(self._stacks)

    def outlines(self, index: int) -> dict[int, list[list[int]]] | None:
        """Each cell's corners (y, x) in a frame. None if the cells have not been followed so far."""
        if (source := self._source(index)) is None:
            return None
        cells = self._store.read(source)
        return {int(cells.numbers[label - 1]): corners for label, corners in polygons(cells.labels)}

    def traces(self, index: int, name: str, most: int = _MOST_POINTS) -> Courses:
        """The cells' means of a map at up to ``most`` times, at a frame's position, z and channel."""
        series = self._thinned(index, min(most, _MOST_POINTS))
        known = {i: found for i in series if (found := self._measured.get(i)) and found.maps}
        if known and name not in (names := next(iter(known.values())).maps):
            raise FlimfuseError(f"Cells have no mean of {name!r}. They have: {', '.join(names)}.")
        cells = np.unique(
            np.concatenate([np.zeros(0, np.uint32), *(found.cells for found in known.values())])
        )
        table = np.full((2, len(cells), len(known)), np.nan, np.float32)
        for column, found in enumerate(known.values()):
            table[:, np.searchsorted(cells, found.cells), column] = found.maps[name]
        return Courses(np.array([*known], int), np.array([self._run[i].time_s for i in known]), cells, *table)

    def close(self) -> None:
        self._store.close()

    def _begin(self, growing: bool) -> bool:
        """False until each channel has a picture to judge the cells by."""
        run, stacks = self._run, self._stacks
        assert run.results
        frames = [run[record.index] for record in run.frames[: len(stacks)]]
        settled = takewhile(lambda frame: not (growing and self._awaited(frame)), frames)
        ready = [frame for frame in settled if frame.processed]
        first_visit = max(stacks.sizes.time, stacks.sizes.position) < 2
        channels = {*map(channel_of, frames), *range(len(run.results.registrations) * first_visit)}
        if not ready or (growing and channels > set(map(channel_of, ready))):
            return False
        self.finding = self._wanted.finding(ready[-1:] if is_preview(run) else ready, stacks)
        self._finder = FoundOutlines(self.finding, self._shape)
        return True

    def _follow_next(self, growing: bool) -> bool:
        """Take the next frame. False if there is none, or it has to be waited for."""
        finder, finding, run = self._finder, self.finding, self._run
        assert finder and finding
        channel, grown_in = finding.outlined, None if finding.nuclei is None else finding.channel
        if self._passed == len(self._stacks):
            return False
        frame = run[run.frames[self._passed].index]
        if channel_of(frame) == channel:
            body = None if grown_in is None else self._body(frame, grown_in)
            if growing and (
                self._awaited(frame) or (grown_in is not None and (not body or self._awaited(body)))
            ):
                return False
            with suppress(FlimfuseError):  # a damaged frame, or one that a preview has let go, has no cells
                if frame.processed:
                    sighting = Sighting.of(frame, self._stacks)
                    sighting.served.extend([body] if body and body.processed else [])
                    self._store.write(frame.record.index, finder.follow(sighting, finder.prepare(sighting))())
                    self._outlined.add(sighting)
        self._passed += 1
        return True

    def _awaited(self, frame: StoredFrame) -> bool:
        """A preview skips frames for good."""
        run = self._run
        if run.outcome(frame.record, run.results):
            return False
        later = takewhile(lambda other: other.record.index > frame.record.index, reversed(run))
        return not (is_preview(run) and any(other.processed for other in later))

    def _body(self, nuclei: StoredFrame, channel: int) -> StoredFrame | None:
        place = self._stacks.place_of(nuclei.record.index)._replace(channel=channel)
        found = (
            self._stacks.frame_at(place._replace(time=t)) for t in range(place.time, self._stacks.sizes.time)
        )
        return next((self._run[index] for index in found if index is not None), None)

    def _source(self, index: int) -> int | None:
        """A frame of the outlined channel has only its own outlines."""
        if not self.finding or not self._passed or index > self._run.frames[self._passed - 1].index:
            return None
        source, own = (
            self._outlined.serving(index),
            self._stacks.place_of(index).channel == self.finding.outlined,
        )
        return None if own and source != index else source

    def _thinned(self, index: int, most: int) -> list[int]:
        """By a power of two, so that measured points serve as the run grows. Of a preview, the latest."""
        series = self._stacks.through(index)
        if is_preview(self._run):
            return series[-most:]
        return series[:: 2 ** max(0, math.ceil(math.log2(len(series) / most)))]

    def _unmeasured(self, index: int) -> Iterator[tuple[StoredFrame, int]]:
        for number in self._thinned(index, _MOST_POINTS):
            source, frame, known = self._source(number), self._run[number], self._measured.get(number)
            if source is not None and frame.processed and not (known and known.source == source):
                yield frame, source

    def _measure(self, frame: StoredFrame, source: int) -> _Measured:
        cells = self._store.read(source)
        inspection, maps = Inspection(frame), {}
        with suppress(FlimfuseError):  # as in following
            columns = label_columns(inspection, cells.labels, len(cells.numbers))
            maps = {
                name: (columns[column_of(name)], columns[column_of(name, "_std")]) for name in inspection.maps
            }
            maps["intensity"] = columns["mean_intensity"], np.full(len(cells.numbers), np.nan)
        return _Measured(
            source, cells.numbers, {name: np.array(two, np.float32) for name, two in maps.items()}
        )
