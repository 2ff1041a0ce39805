"""A run's arrays, for its writer and its readers alike, in memory that does not grow with the run."""

import json
import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations
from flimfuse.storage.run import records
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.calibrations import read_calibrations, record_from_metadata
from flimfuse.storage.run.journal import JOURNAL, JournalReader
from flimfuse.storage.run.packed import PackedPath, seen_as_folder
from flimfuse.storage.run.places import SUMS, Places
from flimfuse.storage.run.records import FORMAT_VERSION, Frame, Record, ResultSet, RunInfo, Shot


class RunFolder:
    """Reads what a record points to. Of the records, it keeps only what gives the arrays their shapes.

    ``lengths`` counts each detector's exposures and the ``"frames"``. ``shots`` and ``summed`` are the most
    shots and camera exposures in a frame.
    """

    def __init__(self, path: str | Path) -> None:
        try:
            self.path = seen_as_folder(Path(path).expanduser())
            self.info = _run_info(self.path)
        except OSError as error:
            raise FlimfuseError(f"Cannot read {path}: {error.strerror}.") from error
        self.packed = isinstance(self.path, PackedPath)
        self.journal, self.places = JournalReader(self.path), Places(self.path)
        self.result_sets = self.places.sets
        self.lengths: Counter[str] = Counter()
        self.shots = self.summed = 1
        self.sums_shapes: dict[int, tuple[int, int, int]] = {}
        self.calibration_sets: dict[int, records.CalibrationSet] = {}
        self.loaded: dict[int, Calibrations] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been committed since the run was opened."""
        for record in self.journal.read():
            self.note(record)

    def note(self, record: Record) -> None:
        self.places.note(record)
        if isinstance(record, records.Exposure):
            self.lengths[record.detector] = max(self.lengths[record.detector], record.index + 1)
        elif isinstance(record, records.Burst):
            self.shots = max(self.shots, record.shots)
        elif isinstance(record, Frame):
            self.lengths["frames"] = max(self.lengths["frames"], record.index + 1)
            self.shots = max(self.shots, len(record.shots))
            self.summed = max(
                self.summed, sum(len(shot.exposures.get("camera", ())) for shot in record.shots)
            )
        elif isinstance(record, records.Result) and record.sums:
            self.sums_shapes.setdefault(record.set, record.sums)
        elif isinstance(record, records.CalibrationSet):
            self.calibration_sets[record.number] = record

    @property
    def camera_only(self) -> bool:
        """Whether the run has neither photons nor samples, and so no lifetimes."""
        return self.info.streams.keys() == {"camera"}

    def raw_array(self, detector: str) -> Array:
        stream = self.info.streams[detector]
        return Array.series(self.path / detector / "0", stream.shape, stream.dtype)

    def result_array(self, results: ResultSet, name: str) -> Array:
        shape = self.sums_shapes[results.number] if name == SUMS else results.shape
        return Array.series(self.places.of(results, name) / "0", shape)

    def array_names(self, results: ResultSet) -> tuple[str, ...]:
        """A set's images, and its sums if it has any."""
        return (*results.outputs, SUMS) if results.number in self.sums_shapes else results.outputs

    def exposure(self, detector: str, index: int, narrow: bool = False) -> np.ndarray:
        """One raw exposure, as it was recorded. A ``narrow`` cube may come in a smaller type."""
        return self.raw_array(detector).read(index, narrow)[0]

    def image(self, results: ResultSet, name: str, frame: int) -> np.ndarray:
        """One array of a result."""
        return self.result_array(results, name).read(frame)[0]

    def calibrations(self, number: int) -> Calibrations:
        if number not in self.loaded:
            record = self.calibration_sets.get(number) or record_from_metadata(self.path, number)
            self.loaded[number] = read_calibrations(self.path, record)
        return self.loaded[number]

    def camera(self, shot: Shot) -> np.ndarray:
        """A shot's camera frame, or the mean of them."""
        if not (frames := shot.exposures.get("camera")):
            raise FlimfuseError(f"{self.path} holds no camera frames.")
        total = self._total("camera", frames, np.float32)
        return total / np.float32(len(frames)) if len(frames) > 1 else total

    def cube(self, shot: Shot, narrow: bool = False) -> Cube:
        """A shot's photons."""
        stream = self.info.streams.get("spad")
        if not (stream and stream.bin_width_ns and stream.period_ns):
            raise FlimfuseError(f"{self.path} holds no photon counts.")
        if "spad" not in shot.exposures:
            raise FlimfuseError("This frame is of a camera-only channel, and has no photon counts.")
        counts = self._total(
            "spad", shot.exposures["spad"], np.uint64 if stream.dtype == "uint32" else np.uint32, narrow
        )
        exposure_ms = shot.exposure_ms or math.nan
        return Cube(
            counts,
            stream.bin_width_ns,
            stream.period_ns,
            exposure_ms,
            shot.readouts,
            stream.start_ns,
            stream.gate_ns,
        )

    def _total(self, detector: str, indices: tuple[int, ...], wide: type, narrow: bool = False) -> np.ndarray:
        total = self.exposure(detector, indices[0], narrow)
        for index in indices[1:]:
            total = np.add(total, self.exposure(detector, index, narrow=True), dtype=wide)
        return total


def is_run(path: Path) -> bool:
    """Damaged ones too, so that they are reported."""
    with suppress(OSError):
        path = seen_as_folder(path)
        return (path / JOURNAL).is_file() or "flimfuse" in read_node(path).get("attributes", {})
    return False


def read_node(folder: Path) -> dict[str, Any]:
    """A group's or an array's ``zarr.json``; empty if it is missing or unreadable as such."""
    try:
        node = json.loads((folder / "zarr.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return node if isinstance(node, dict) and isinstance(node.get("attributes", {}), dict) else {}


def _run_info(path: Path) -> RunInfo:
    """The journal's copy, which has a checksum, or else the root's."""
    root = read_node(path).get("attributes", {}).get("flimfuse")
    if isinstance(root, dict) and isinstance(root.get("format"), int) and root["format"] > FORMAT_VERSION:
        raise FlimfuseError(
            f"{path} has format {root['format']}, and this flimfuse reads up to {FORMAT_VERSION}. Upgrade it."
        )
    if not (path / JOURNAL).is_file():
        lost = f"has lost {JOURNAL}, the list of its frames. Copy the whole folder"
        absent = "is not a flimfuse run" if path.exists() else "does not exist"
        raise FlimfuseError(f"{path} {lost if root else absent}.")
    if isinstance(first := next(JournalReader(path).read(), None), RunInfo):
        return first
    if not root:
        raise FlimfuseError(f"{path / 'zarr.json'} is damaged or missing. Restore it from a copy.")
    return RunInfo.checked(root, f"{path / 'zarr.json'} is damaged")
