"""The one writer of a run. Data reaches the disk first, and the record that commits it last."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.storage.disk import make_folder, refuse_existing, write_file, writing
from flimfuse.storage.run import metadata, result_sets
from flimfuse.storage.run.calibrations import write_calibrations
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.journal import JOURNAL, JournalWriter, as_lines
from flimfuse.storage.run.lock import take_lock
from flimfuse.storage.run.places import SUMS
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import (
    FORMAT_VERSION,
    Exposure,
    Frame,
    Record,
    Result,
    ResultSet,
    RunInfo,
    Shot,
)
from flimfuse.storage.run.rounding import as_stored

_RAW_AT_ONCE, _RESULTS_AT_ONCE = 8, 4  # files under way, since each mostly waits for the drive
_LEAST_ROOM = 64


@dataclass(frozen=True)
class Write:
    """An exposure on its way to the disk."""

    index: int
    future: Future[None]

    def done(self) -> bool:
        return self.future.done()

    def wait(self) -> None:
        self.future.result()


class RunWriter:
    """Holds the run's lock until it is closed. ``folder`` reads back what has been written."""

    def __init__(self, path: str | Path) -> None:
        self.folder = RunFolder(path)
        self.path, self.info, self.result_sets = self.folder.path, self.folder.info, self.folder.result_sets
        with ExitStack() as held, writing(self.path):
            held.callback(take_lock(self.path).release)
            self.folder.refresh()
            self._journal = JournalWriter(self.path, self.folder.journal.offset)
            held.callback(self._journal.close)
            result_sets.move_earlier_sets(self.folder)
            self._held = held.pop_all()
        self._raw = ThreadPoolExecutor(_RAW_AT_ONCE, "raw")
        self._results = ThreadPoolExecutor(_RESULTS_AT_ONCE, "results")
        self._started = self.folder.lengths.copy()
        self._room: dict[str, int] = {}
        self._growing = threading.Lock()
        self._to_mend: set[int] = set()

    @classmethod
    def create(cls, path: str | Path, calibrations: Calibrations, **info: Any) -> Self:
        """Start a run in a new folder, with the fields of ``RunInfo``."""
        path = Path(path).expanduser()
        refuse_existing(path)
        run = RunInfo(created=datetime.now(UTC).isoformat(), software=_software(), **info)
        with writing(path):
            path.mkdir(parents=True)
            make_folder(path / JOURNAL.parent)
            write_file(path / JOURNAL, as_lines(run, write_calibrations(path, calibrations, [])))
            metadata.write_nodes(metadata.all_nodes(RunFolder(path)))
        writer = cls(path)
        writer.folder.loaded[0] = calibrations  # a camera's maps are too large to hold twice
        return writer

    def commit(self, *records: Record) -> None:
        with writing(self.path):
            if self.folder.info.format < FORMAT_VERSION:  # first, so that earlier releases refuse the run
                self.info = self.folder.info = self.info.changed(format=FORMAT_VERSION)
                metadata.write_nodes(metadata.root_node(self.folder))
            self._journal.append(*records)
        for record in records:
            self.folder.note(record)

    def start_exposure(self, detector: str, data: np.ndarray) -> Write:
        """Begin to write the detector's next exposure. ``data`` must stay as it is until that is done."""
        stream, index = (
            self.info.streams[detector],
            max(self._started[detector], self.folder.lengths[detector]),
        )
        if data.shape != stream.shape or not np.can_cast(data.dtype, stream.dtype):
            raise FlimfuseError(
                f"The {detector} delivered {data.dtype} of shape {data.shape}, "
                f"having announced {stream.dtype} of shape {stream.shape}."
            )
        self._started[detector] = index + 1
        return Write(index, self._raw.submit(self._write, None, detector, index, data))

    def write_exposure(self, detector: str, data: np.ndarray) -> int:
        """The same to its end. Returns the index under which to commit the exposure."""
        write = self.start_exposure(detector, data)
        write.wait()
        return write.index

    def add_frame(
        self, raw: Mapping[str, Sequence[np.ndarray]], shot: dict[str, Any] | None = None, **frame: Any
    ) -> None:
        """Store and commit a frame that comes whole, with further fields of its ``Shot`` and ``Frame``."""
        writes = {name: [self.start_exposure(name, data) for data in raw[name]] for name in raw}
        for write in chain(*writes.values()):
            write.wait()
        indices = {name: tuple(write.index for write in writes[name]) for name in raw}
        exposures = [Exposure(detector=name, index=index) for name in raw for index in indices[name]]
        shots = (Shot(exposures=indices, **shot or {}),)
        self.commit(*exposures, Frame(index=self.folder.lengths["frames"], shots=shots, **frame))

    def begin_results(
        self,
        recipe: Recipe,
        registrations: tuple[Registration, ...],
        calibrations: Calibrations | None = None,
        images: tuple[str, ...] = (),
    ) -> ResultSet:
        """Start a new set of results, keeping the current one under ``earlier/``."""
        in_use = [0, *(results.calibration for results in self.result_sets)]
        with self._writing():
            added = [write_calibrations(self.path, calibrations, in_use)] if calibrations else []
            result_sets.move_unlisted_set(self.folder)
            number = self.folder.places.next_number
            results = ResultSet(
                number=number,
                name=f"{number}-{recipe.label}",
                recipe=recipe,
                registrations=registrations,
                calibration=added[0].number if added else in_use[-1],
                software=_software(),
                images=images,
                caveat=recipe.traits.caveat,
                format=FORMAT_VERSION,
            )
            self.commit(*added, results)
            result_sets.move_earlier_sets(self.folder)
            metadata.write_nodes(metadata.all_nodes(self.folder))
        self._room, self._to_mend = {}, set()
        return results

    def unfinished(self) -> list[Frame]:
        """The frames whose result in the last set is absent, failed or damaged.

        If that set cannot be added to, another is begun in the same way, and all frames are unfinished.
        """
        run, last = Run(self.path), self.result_sets[-1]
        self._to_mend = {frame.index for frame in run.frames if run.faults(frame, last)}
        left = [frame.record for frame in run if not frame.processed or frame.record.index in self._to_mend]
        if left and not result_sets.can_add_results(self.folder):
            self.begin_results(last.recipe, last.registrations, images=last.images)
            return run.frames
        return left

    def commit_result(
        self, frame: int, outcome: Outcome, key_frame: int | None = None, pooled: Sequence[int] = ()
    ) -> None:
        """Put a frame's result on disk, and then its record. Several frames can be under way at once."""
        results = self.result_sets[-1]
        if not result_sets.can_add_results(self.folder):
            raise FlimfuseError(f"No results can be added to {results.name} of {self.path}.")
        arrays = as_stored(outcome, results, self.folder)
        shape = arrays[SUMS].shape if SUMS in arrays else None
        if frame in self._to_mend:  # a committed file that is sound is never replaced
            arrays = {n: a for n, a in arrays.items() if self.folder.result_array(results, n).fault(frame)}
        for write in [self._results.submit(self._write, results, n, frame, a) for n, a in arrays.items()]:
            write.result()
        self.commit(
            Result(
                set=results.number,
                frame=frame,
                quality={name: value for name, value in outcome.quality.items() if math.isfinite(value)},
                pooled=tuple(pooled),
                key_frame=key_frame,
                sums=shape,
                sums_rows=0 if outcome.sums is None else len(outcome.sums),
            )
        )

    def discard(self, frame: Frame) -> None:
        """Delete a preview frame's files."""
        folder, exposures = self.folder, [item for shot in frame.shots for item in shot.exposures.items()]
        files = [folder.raw_array(name).file(index) for name, indices in exposures for index in indices]
        for results in self.result_sets:
            files += [folder.result_array(results, n).file(frame.index) for n in folder.array_names(results)]
        for file in files:
            with suppress(OSError):  # Windows refuses while the viewer reads it
                file.unlink()

    def close(self) -> None:
        """Bring the metadata up to date, and free the lock."""
        with self._held:
            self._raw.shutdown()
            self._results.shutdown()
            with suppress(FlimfuseError), self._writing():  # on a full disk, the next writer does it
                metadata.write_nodes(metadata.all_nodes(self.folder))
        self.folder.loaded.clear()  # a daemon keeps its closed runs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, results: ResultSet | None, name: str, index: int, values: np.ndarray) -> None:
        with self._writing():
            with self._growing:
                if index >= self._room.get(name, 0):
                    room = max(_LEAST_ROOM, 2 * index)  # doubling keeps the cost of a frame flat
                    metadata.write_nodes(metadata.image_nodes(self.folder, name, results, room))
                    self._room[name] = room
            array = self.folder.result_array(results, name) if results else self.folder.raw_array(name)
            array.write(index, values[None])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Files go nowhere but beside the journal."""
        self._check_in_place()
        try:
            with writing(self.path):
                yield
        except FlimfuseError:
            self._check_in_place()
            raise

    def _check_in_place(self) -> None:
        if self._journal.moved:
            raise FlimfuseError(f"{self.path} was renamed, moved or deleted while it was being written.")


@cache
def _software() -> dict[str, str]:
    return {name: version(name) for name in ("flimfuse", "numba", "numcodecs", "numpy", "scipy", "torch")}
