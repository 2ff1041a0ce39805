"""The one writer of a run, as far as raw data goes. Data reaches the disk first, and its record last."""

import threading
from collections import Counter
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
from flimfuse.core.job import Calibrations
from flimfuse.storage.disk import make_folder, refuse_existing, write_file, writing
from flimfuse.storage.run import metadata, result_sets
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.calibrations import write_calibrations
from flimfuse.storage.run.chunks import Chunk
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.journal import JOURNAL, JournalWriter, as_lines
from flimfuse.storage.run.lock import take_lock
from flimfuse.storage.run.records import (
    FORMAT_VERSION,
    Exposure,
    Frame,
    Record,
    ResultSet,
    RunInfo,
    Shot,
)
from flimfuse.storage.run.space import expected_result_mb

_FILES_AT_ONCE = 8  # each mostly waits for the drive
_LEAST_ROOM = 64


@dataclass(frozen=True)
class Write:
    """An exposure on its way to the disk."""

    index: int
    future: Future[Chunk]

    def done(self) -> bool:
        return self.future.done()

    def wait(self) -> None:
        self.future.result()


class RawWriter:
    """Holds the run's lock until it is closed. ``folder`` reads back what has been written."""

    def __init__(self, path: str | Path) -> None:
        self.folder = RunFolder(path)
        if self.folder.packed:
            raise FlimfuseError(f"{path} is packed. Unzip it, or use `flimfuse copy`, to change it.")
        self.path, self.info, self.result_sets = self.folder.path, self.folder.info, self.folder.result_sets
        with ExitStack() as held, writing(self.path):
            held.callback(take_lock(self.path).release)
            self.folder.refresh()
            self._journal = JournalWriter(self.path, self.folder.journal.offset)
            held.callback(self._journal.close)
            result_sets.move_earlier_sets(self.folder)
            self._held = held.pop_all()
        self._threads = ThreadPoolExecutor(_FILES_AT_ONCE, "raw")
        self._started = self.folder.lengths.copy()
        self._open: dict[str, tuple[int, Array]] = {}  # each array written to, and its length
        self._growing = threading.Lock()
        self._bytes, self._files = Counter[str](), Counter[str]()

    @classmethod
    def create(cls, path: str | Path, calibrations: Calibrations, **info: Any) -> Self:
        """Start a run in a new folder, with the fields of ``RunInfo``."""
        path = Path(path).expanduser()
        refuse_existing(path)
        run = RunInfo(**{"created": datetime.now(UTC).isoformat(), "software": software_versions()} | info)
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
        return Write(index, self._threads.submit(self._write, None, detector, index, data))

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

    def frame_mb(self, with_results: bool) -> float:
        """The mean size of a frame, from what this writer has written. It must have committed one."""
        with self._growing:
            sizes = {name: size / self._files[name] / 1e6 for name, size in self._bytes.items()}
        raw_mb = sum(sizes.pop(name, 0.0) for name in self.info.streams) * self.folder.summed
        last = self.result_sets[-1] if self.result_sets else None
        measured = last and all(name in sizes for name in last.outputs)
        return raw_mb + with_results * (sum(sizes.values()) if measured else expected_result_mb(last))

    def close(self) -> None:
        """Bring the metadata up to date, and free the lock."""
        with self._held:
            self._threads.shutdown()
            with suppress(FlimfuseError), self._writing():  # on a full disk, the next writer does it
                metadata.write_nodes(metadata.all_nodes(self.folder))
        self.folder.loaded.clear()  # a daemon keeps its closed runs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, results: ResultSet | None, name: str, index: int, values: np.ndarray | Chunk) -> Chunk:
        with self._writing():
            with self._growing:
                room, array = self._open.get(name, (0, None))
                if array is None or index >= room:
                    room = max(_LEAST_ROOM, 2 * index)  # doubling keeps the cost of a frame flat
                    metadata.write_nodes(metadata.image_nodes(self.folder, name, results, room))
                    array = (
                        self.folder.result_array(results, name) if results else self.folder.raw_array(name)
                    )
                    self._open[name] = room, array
            chunk = array.write(index, values if isinstance(values, Chunk) else values[None])
        with self._growing:
            self._bytes[name] += sum(map(len, chunk))
            self._files[name] += 1
        return chunk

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
def software_versions() -> dict[str, str]:
    return {name: version(name) for name in ("flimfuse", "numba", "numcodecs", "numpy", "scipy", "torch")}
