"""A stored run, as its readers see it."""

from bisect import insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.registration.fusion import interleave
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.places import SUMS
from flimfuse.storage.run.records import (
    Burst,
    Dropped,
    Ended,
    Event,
    Exposure,
    Failure,
    Frame,
    Record,
    Removed,
    Result,
    ResultSet,
)


class NoSuchFrame(FlimfuseError, IndexError):
    """The run has no frame of that number."""


def open_run(path: str | Path, results: str | None = None) -> "Run":
    """Open a run, finished or still growing. ``results`` names an earlier set of results to show."""
    return Run(path, results)


class Run(RunFolder, Sequence["StoredFrame"]):
    """The stored frames of a run, in order. Images are read when they are asked for.

    ``run[i]`` is the frame numbered i, even if a damaged record has left a gap before it.
    """

    def __init__(self, path: str | Path, results: str | None = None) -> None:
        self.frames: list[Frame] = []
        self.exposures: dict[str, list[Exposure]] = {}
        self.dropped: list[Dropped] = []
        self.events: list[Event] = []
        self.ended: Ended | None = None
        self._wanted = results
        self._by_number: dict[int, Frame] = {}
        self._outcomes: dict[tuple[int, int], Result | Failure] = {}
        self._step = frozenset[tuple[str, int]]()
        self._drops: dict[frozenset, list[tuple[int, int]]] = {}
        super().__init__(path)
        self.exposures = {name: [] for name in self.info.streams} | self.exposures
        if results is not None and self.results is None:
            names = ", ".join(kept.name for kept in self.result_sets) or "none"
            raise FlimfuseError(f"{path} has no results named {results!r}. It has: {names}.")

    def note(self, record: Record) -> None:
        super().note(record)
        if isinstance(record, Exposure):
            self.exposures.setdefault(record.detector, []).append(record)
        elif isinstance(record, Frame) and record.index not in self._by_number:
            self._by_number[record.index] = record
            insort(self.frames, record, key=lambda frame: frame.index)
        elif isinstance(record, Result | Failure):
            key = record.set, record.frame
            if not (isinstance(record, Failure) and isinstance(self._outcomes.get(key), Result)):
                self._outcomes[key] = record  # failing to mend one image does not lose the others
        elif isinstance(record, Removed):
            self._outcomes = {key: outcome for key, outcome in self._outcomes.items() if key[0] != record.set}
        elif isinstance(record, Burst):
            self._step = frozenset(record.step.items())
        elif isinstance(record, Dropped):
            self.dropped.append(record)
            self._drops.setdefault(self._step, []).append((self.lengths["frames"], record.count))
        elif isinstance(record, Event):
            self.events.append(record)
        elif isinstance(record, Ended):
            self.ended = record

    @property
    def results(self) -> ResultSet | None:
        """The set of results on show; None if the run was recorded without a registration."""
        return next((kept for kept in reversed(self.result_sets) if self._wanted in (None, kept.name)), None)

    def outcome(self, frame: Frame, results: ResultSet | None) -> Result | Failure | None:
        """What became of a frame in one set of results; None while it waits."""
        return self._outcomes.get((results.number, frame.index)) if results else None

    def dropped_before(self, frame: Frame) -> int:
        """How many frames of its step in the plan were dropped before this one."""
        drops = self._drops.get(frozenset(frame.step.items()), ())
        return sum(count for following, count in drops if following <= frame.index)

    def unfinished(self) -> list[Frame]:
        """The frames whose result is absent, failed or damaged. It reads every file of the set."""
        results = self.results
        arrays = (
            {name: self.result_array(results, name) for name in self.array_names(results)} if results else {}
        )

        def whole(frame: Frame) -> bool:
            return isinstance(result := self.outcome(frame, results), Result) and not any(
                array.fault(frame.index) for name, array in arrays.items() if name != SUMS or result.sums
            )

        return [frame for frame in self.frames if not whole(frame)]

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator["StoredFrame"]:
        return (StoredFrame(self, record) for record in self.frames)

    def __reversed__(self) -> Iterator["StoredFrame"]:
        return (StoredFrame(self, record) for record in reversed(self.frames))

    @overload
    def __getitem__(self, index: int) -> "StoredFrame": ...
    @overload
    def __getitem__(self, index: slice) -> list["StoredFrame"]: ...
    def __getitem__(self, index: int | slice) -> "StoredFrame | list[StoredFrame]":
        end = self.frames[-1].index + 1 if self.frames else 0
        if isinstance(index, slice):
            return [self[number] for number in range(end)[index] if number in self._by_number]
        if record := self._by_number.get(index + end if index < 0 else index):
            return StoredFrame(self, record)
        why = "its record is damaged" if -end <= index < end else f"the run has {end}, counted from 0"
        raise NoSuchFrame(f"There is no frame {index}: {why}.")


@dataclass(frozen=True)
class StoredFrame:
    """One frame. Until it is processed, its result images are all NaN."""

    run: Run
    record: Frame

    @property
    def processed(self) -> bool:
        return isinstance(self.run.outcome(self.record, self.run.results), Result)

    @property
    def quality(self) -> dict[str, float]:
        """Figures about the result, such as ``held_out_error`` and ``interpolation_error``."""
        outcome = self.run.outcome(self.record, self.run.results)
        return outcome.quality if isinstance(outcome, Result) else {}

    @property
    def time_s(self) -> float:
        """Since the start of the run."""
        return self.record.time_s

    @property
    def channel(self) -> str | None:
        """Its name in the plan."""
        return self.record.channel

    @property
    def position(self) -> str | None:
        """Its name in the plan."""
        return self.record.position

    @property
    def sums(self) -> np.ndarray | None:
        """Its own samples' photon sums as (rows, columns, planes), with the shots' rows stacked, if kept."""
        results = self.run.results
        result = self.run.outcome(self.record, results)
        if not (results and isinstance(result, Result) and result.sums):
            return None
        return self.run.image(results, SUMS, self.record.index)[: result.sums_rows]

    @property
    def intensity(self) -> np.ndarray:
        return self.image("intensity")

    @property
    def lifetime(self) -> np.ndarray:
        return self.image("lifetime")

    @property
    def lifetime_std(self) -> np.ndarray:
        return self.image("lifetime_std")

    @property
    def camera(self) -> np.ndarray:
        """The raw camera frame of the first shot."""
        return self.run.camera(self.record.shots[0])

    @property
    def cubes(self) -> list[Cube]:
        """The raw photons of each shot."""
        return [self.run.cube(shot) for shot in self.record.shots]

    @property
    def cube(self) -> Cube:
        """The raw photons of a single shot, or several shots fused onto the sensor's square grid."""
        cubes = self.cubes
        if len(cubes) == 1:
            return cubes[0]
        layout = self.run.info.settings["spad"]["layout"]
        return interleave(cubes, [shot.shift for shot in self.record.shots], layout)

    def image(self, name: str) -> np.ndarray:
        """Any image of the result, by name."""
        results = self.run.results
        if results is None:
            raise FlimfuseError(
                f"{self.run.path} holds raw data only. {self.run.info.withheld or ''}".strip()
            )
        if name not in results.outputs:
            raise FlimfuseError(f"The results have no {name!r}. They have: {', '.join(results.outputs)}.")
        if not self.processed:
            return np.full(results.shape, np.nan, np.float32)
        return self.run.image(results, name, self.record.index)
