"""The one writer of a run. Data reaches the disk first, and the record that commits it last."""

import contextlib
import math
import re
import shutil
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.settings import Recipe
from flimfuse.storage.run.chunks import ChunkWriter
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.journal import JOURNAL, JournalReader, JournalWriter
from flimfuse.storage.run.records import Exposure, Frame, Record, Result, ResultSet, RunInfo, Shot, Stream
from flimfuse.storage.run.series import Series
from flimfuse.storage.run.zarr_io import STORE_ERRORS, write_file, write_group, write_tree

_RECENT = 7


def refuse_existing(path: Path) -> None:
    """Stop before any work if an output is in the way."""
    if path.exists() or path.is_symlink():
        raise FlimfuseError(f"{path} already exists, and is never overwritten. Choose another name.")


@dataclass(frozen=True)
class Write:
    """An image on its way to the disk."""

    index: int
    future: Future[None]
    run: Path

    def done(self) -> bool:
        return self.future.done()

    def wait(self) -> None:
        with _writing(self.run):
            self.future.result()


class RunWriter(RunFolder):
    """Holds the run's lock, which the system frees if this process dies, until it is closed."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self._lock = filelock.FileLock(self.path / "records" / "writer.lock", timeout=0, thread_local=False)
        with _writing(self.path):
            try:
                self._lock.acquire()
            except filelock.Timeout:
                raise FlimfuseError(
                    f"{path} is being written by a daemon or by `flimfuse process`. "
                    "Wait for it, or make the daemon let go with `flimfuse stop`."
                ) from None
        self.exposures = dict.fromkeys(self.info.streams, 0)
        self._started = dict.fromkeys(self.info.streams, 0)
        self._raw_writes, self._result_writes = ChunkWriter(2), ChunkWriter(1)
        self.frames = 0
        self.result_sets: list[ResultSet] = []
        self._recent: dict[str, deque[tuple[int, np.ndarray]]] = {
            name: deque(maxlen=_RECENT) for name in self.exposures
        }
        try:
            reader = JournalReader(self.path)
            for record in reader.read():
                self._note(record)
            with _writing(self.path):
                self._journal = JournalWriter(self.path, reader.offset)
                self._lay_out()
        except BaseException:
            self._lock.release()
            raise

    @classmethod
    def create(cls, path: str | Path, calibrations: Calibrations, **info: Any) -> Self:
        """Start a run in a new folder, with the fields of ``RunInfo``."""
        path = Path(path).expanduser()
        refuse_existing(path)
        run = RunInfo(created=datetime.now(UTC).isoformat(), software=_software(), **info)
        with _writing(path):
            path.mkdir(parents=True)
            for name, stream in run.streams.items():
                Series.create(path / name, stream, run.interval_s)
            for name in ("records", "calibration"):
                write_group(path / name)
            write_file(path / JOURNAL, b"")
            write_tree(path / "calibration" / "0", calibrations.to_arrays())
            layout = {"version": "0.5", "bioformats2raw.layout": 3}
            write_group(path, {"ome": layout, "flimfuse": run.model_dump(mode="json")})
        writer = cls(path)
        writer._calibrations[0] = calibrations  # a camera's maps are too large to hold twice
        return writer

    def write_exposure(self, detector: str, data: np.ndarray) -> int:
        """Put the detector's next exposure on disk, and return the index under which to commit it."""
        write = self.start_exposure(detector, data)
        write.wait()
        return write.index

    def start_exposure(self, detector: str, data: np.ndarray) -> Write:
        """The same without waiting. ``data`` must stay as it is until the write is done."""
        stream, index = self.info.streams[detector], max(self._started[detector], self.exposures[detector])
        if data.shape != stream.shape or not np.can_cast(data.dtype, stream.dtype):
            raise FlimfuseError(
                f"The {detector} delivered {data.dtype} of shape {data.shape}, "
                f"having announced {stream.dtype} of shape {stream.shape}."
            )
        write = self._start(self._raw_writes, detector, index, data)
        self._started[detector] = index + 1
        self._recent[detector].append((index, data))
        return write

    def add_frame(
        self, raw: Mapping[str, Sequence[np.ndarray]], shot: dict[str, Any] | None = None, **frame: Any
    ) -> None:
        """Store and commit a frame that comes whole, with further fields of its ``Shot`` and ``Frame``."""
        writes = {name: [self.start_exposure(name, data) for data in raw[name]] for name in raw}
        for write in chain(*writes.values()):
            write.wait()
        indices = {name: tuple(write.index for write in writes[name]) for name in raw}
        exposures = [Exposure(detector=name, index=index) for name in raw for index in indices[name]]
        self.commit(
            *exposures, Frame(index=self.frames, shots=(Shot(exposures=indices, **shot or {}),), **frame)
        )

    def exposure(self, detector: str, index: int) -> np.ndarray:
        recent = dict(self._recent[detector].copy())
        return recent[index] if index in recent else super().exposure(detector, index)

    def commit(self, *records: Record) -> None:
        with _writing(self.path):
            self._journal.append(*records)
        for record in records:
            self._note(record)

    def begin_results(
        self,
        recipe: Recipe,
        registrations: tuple[Registration, ...],
        calibrations: Calibrations | None = None,
        images: tuple[str, ...] = (),
    ) -> ResultSet:
        """Start a new set of results, keeping the current one under ``earlier/``."""
        number = len(self.result_sets)
        calibration = self.result_sets[-1].calibration if number else 0
        with _writing(self.path):
            if calibrations:
                calibration = number + 1
                write_tree(self.path / "calibration" / str(calibration), calibrations.to_arrays())
            results = ResultSet(
                number=number,
                name=f"{number}-{recipe.label}",
                recipe=recipe,
                registrations=registrations,
                calibration=calibration,
                software=_software(),
                images=images,
                caveat=recipe.traits.caveat,
            )
            self.commit(results)
            self._lay_out()
        return results

    def commit_result(self, frame: int, outcome: Outcome, key: int | None = None) -> None:
        """Put a frame's images on disk, and then their record. Several frames can be under way at once.

        ``key`` is the frame whose prior it was given.
        """
        results = self.result_sets[-1]
        if wrong := [name for name in results.outputs if outcome.images[name].shape != results.shape]:
            raise FlimfuseError(f"The {wrong[0]} of frame {frame} is not on the grid of its results.")
        for write in [self._start(self._result_writes, n, frame, outcome.images[n]) for n in results.outputs]:
            write.wait()
        quality = {name: value for name, value in outcome.quality.items() if math.isfinite(value)}
        self.commit(Result(set=results.number, frame=frame, quality=quality, prior=key))

    def discard(self, frame: Frame) -> None:
        """Delete a preview frame's images."""
        points = [
            (name, i) for shot in frame.shots for name, indices in shot.exposures.items() for i in indices
        ]
        points += [(name, frame.index) for results in self.result_sets for name in results.outputs]
        for name, index in points:
            shutil.rmtree(self.path / name / "0" / "c" / str(index), ignore_errors=True)

    def close(self) -> None:
        """Trim the arrays to what is committed, and free the lock."""
        self._raw_writes.close()
        self._result_writes.close()
        with contextlib.suppress(*STORE_ERRORS):  # on a full disk, the next writer trims them
            self._trim()
        self._calibrations.clear()  # a daemon keeps its closed runs
        for recent in self._recent.values():
            recent.clear()
        self._journal.close()
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, chunks: ChunkWriter, name: str, index: int, image: np.ndarray) -> Write:
        with _writing(self.path):
            series = self.series(self.path / name)
            series.make_room(index)
        return Write(index, chunks.start(series.path / "0", index, image, series.dtype), self.path)

    def _note(self, record: Record) -> None:
        if isinstance(record, Exposure):
            self.exposures[record.detector] = record.index + 1
        elif isinstance(record, Frame):
            self.frames = record.index + 1
        elif isinstance(record, ResultSet):
            self.result_sets.append(record)

    def _trim(self) -> None:
        outputs = self.result_sets[-1].outputs if self.result_sets else ()
        for name, length in (self.exposures | dict.fromkeys(outputs, self.frames)).items():
            self.series(self.path / name).resize(length)

    def _lay_out(self) -> None:
        """Bring the folders into line with the journal. Each step can be repeated after a crash."""
        for old in self.result_sets[-2:-1]:
            kept = self.path / "earlier" / old.name
            for name in old.outputs:
                if not (kept / name).exists():
                    write_group(kept.parent)
                    write_group(kept)
                    self.series(self.path / name).resize(self.frames)
                    (self.path / name).rename(kept / name)
                    del self._series[self.path / name]
        names = list(self.info.streams)
        for results in self.result_sets[-1:]:
            names = [*results.outputs, *names]
            grid = results.registrations[0]
            for name in results.outputs:
                if not (self.path / name / "zarr.json").exists():
                    stream = Stream(shape=results.shape, dtype="float32")
                    Series.create(
                        self.path / name, stream, self.info.interval_s, grid.pixel_um, results.caveat
                    )
        write_group(self.path / "OME", {"ome": {"version": "0.5", "series": names}})


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except STORE_ERRORS as error:
        system = re.search(r"OS error \d+: \w+ ([^]]+)", str(error))
        cause = system[1] if system else getattr(error, "strerror", error)
        raise FlimfuseError(f"Cannot write to {path}: {cause}.") from error


@cache
def _software() -> dict[str, str]:
    return {name: version(name) for name in ("flimfuse", "numba", "numpy", "scipy", "tensorstore", "torch")}
