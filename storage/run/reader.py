"""A stored run, as its readers see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.registration.fusion import interleave
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.journal import JournalReader
from flimfuse.storage.run.records import Dropped, Ended, Exposure, Failure, Frame, Result, ResultSet


def open_run(path: str | Path, results: str | None = None) -> "Run":
    """Open a run, finished or still growing. ``results`` names an earlier set of results to show."""
    return Run(path, results)


class Run(RunFolder, Sequence["StoredFrame"]):
    """The stored frames of a run, in order. Images are read when they are asked for."""

    def __init__(self, path: str | Path, results: str | None = None) -> None:
        super().__init__(path)
        self.frames: list[Frame] = []
        self.exposures: dict[str, list[Exposure]] = {name: [] for name in self.info.streams}
        self.dropped: list[Dropped] = []
        self.result_sets: list[ResultSet] = []
        self.ended: Ended | None = None
        self.journal = JournalReader(self.path)
        self._wanted = results
        self._outcomes: dict[tuple[int, int], Result | Failure] = {}
        self.refresh()
        if results is not None and self.results is None:
            names = ", ".join(kept.name for kept in self.result_sets) or "none"
            raise FlimfuseError(f"{path} has no results named {results!r}. It has: {names}.")

    def refresh(self) -> None:
        """Take in what has been committed since the run was opened."""
        for record in self.journal.read():
            if isinstance(record, Exposure):
                self.exposures[record.detector].append(record)
            elif isinstance(record, Frame):
                self.frames.append(record)
            elif isinstance(record, Result | Failure):
                self._outcomes[record.set, record.frame] = record
            elif isinstance(record, Dropped):
                self.dropped.append(record)
            elif isinstance(record, ResultSet):
                self.result_sets.append(record)
                self._series.clear()
            elif isinstance(record, Ended):
                self.ended = record

    @property
    def results(self) -> ResultSet | None:
        """The set of results on show; None if the run was recorded without a registration."""
        return next((kept for kept in reversed(self.result_sets) if self._wanted in (None, kept.name)), None)

    def outcome(self, frame: Frame, results: ResultSet | None) -> Result | Failure | None:
        """What became of a frame in one set of results; None while it waits."""
        return self._outcomes.get((results.number, frame.index)) if results else None

    def __len__(self) -> int:
        return len(self.frames)

    @overload
    def __getitem__(self, index: int) -> "StoredFrame": ...
    @overload
    def __getitem__(self, index: slice) -> list["StoredFrame"]: ...
    def __getitem__(self, index: int | slice) -> "StoredFrame | list[StoredFrame]":
        if isinstance(index, slice):
            return [StoredFrame(self, record) for record in self.frames[index]]
        return StoredFrame(self, self.frames[index])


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
