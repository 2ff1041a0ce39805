"""The arrays in a run's folder, for its writer and its readers alike."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, Job, Pair
from flimfuse.registration.homography import no_picture, register
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.records import FORMAT_VERSION, Frame, ResultSet, RunInfo, Shot
from flimfuse.storage.run.series import Series
from flimfuse.storage.run.zarr_io import STORE_ERRORS, read_attributes, read_tree


class RunFolder:
    """Reads what a record points to. It knows nothing of which records exist."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        try:
            attributes = read_attributes(self.path)["flimfuse"]
            version = int(attributes["format"])
        except (OSError, ValueError, KeyError, TypeError):
            raise FlimfuseError(
                f"{path} {'is not a flimfuse run' if self.path.exists() else 'does not exist'}."
            ) from None
        if version > FORMAT_VERSION:
            raise FlimfuseError(
                f"{path} has format {version}, and this flimfuse reads up to {FORMAT_VERSION}. Upgrade it."
            )
        if not (self.path / JOURNAL).is_file():
            raise FlimfuseError(f"{path} has lost {JOURNAL}, the list of its frames. Copy the whole folder.")
        self.info = RunInfo.checked(attributes, str(path))
        self._series: dict[Path, Series] = {}
        self._calibrations: dict[int, Calibrations] = {}

    @property
    def camera_only(self) -> bool:
        """Whether the run has neither photons nor samples, and so no lifetimes."""
        return self.info.streams.keys() == {"camera"}

    def exposure(self, detector: str, index: int) -> np.ndarray:
        """One raw exposure, as it was recorded."""
        with self._intact(f"{detector} exposure {index}"):
            return self.series(self.path / detector).read(index)

    def image(self, results: ResultSet, name: str, frame: int) -> np.ndarray:
        """One image of a result."""
        kept = self.path / "earlier" / results.name / name
        with self._intact(f"{name} of frame {frame}"):
            return self.series(kept if kept.exists() else self.path / name).read(frame)

    def calibrations(self, number: int) -> Calibrations:
        if number not in self._calibrations:
            with self._intact("calibration"):
                self._calibrations[number] = Calibrations.from_arrays(
                    read_tree(self.path / "calibration" / str(number))
                )
        return self._calibrations[number]

    def camera(self, shot: Shot) -> np.ndarray:
        """A shot's camera frame, or the mean of them."""
        if not (frames := shot.exposures.get("camera")):
            raise FlimfuseError(f"{self.path} holds no camera frames.")
        total = self._total("camera", frames, np.float32)
        return total / np.float32(len(frames)) if len(frames) > 1 else total

    def cube(self, shot: Shot) -> Cube:
        """A shot's photons."""
        stream = self.info.streams.get("spad")
        if not (stream and stream.bin_width_ns and stream.period_ns):
            raise FlimfuseError(f"{self.path} holds no photon counts.")
        counts = self._total(
            "spad", shot.exposures["spad"], np.uint64 if stream.dtype == "uint32" else np.uint32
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

    def job(self, frame: Frame, results: ResultSet) -> Job:
        """A frame's shots, registered and ready for the pipeline."""
        registration = results.registrations[frame.registration]
        calibrations = self.calibrations(results.calibration)
        shots = () if self.camera_only else frame.shots
        pairs = [self._pair(shot, registration, calibrations) for shot in shots]
        if not results.recipe.files:
            calibrations = replace(calibrations, files={})
        if not results.recipe.traits.sharpens:
            return Job(pairs, registration, replace(calibrations, camera=None))  # large, and already applied
        exposures = tuple(
            np.stack([self.exposure("camera", index) for index in shot.exposures["camera"]])
            for shot in frame.shots
        )
        return Job(pairs, registration, calibrations, exposures)

    def series(self, path: Path) -> Series:
        return self._series.get(path) or self._series.setdefault(path, Series(path))

    def _pair(self, shot: Shot, registration: Registration, calibrations: Calibrations) -> Pair:
        return Pair(
            register(self.camera(shot), registration, calibrations.camera)
            if "camera" in shot.exposures
            else no_picture(registration),
            self.cube(shot)
            if "spad" in shot.exposures
            else np.moveaxis(self.exposure("samples", shot.exposures["samples"][0]), 2, 0),
            shot.shift,
            shot.camera_moved,
        )

    def _total(self, detector: str, indices: tuple[int, ...], wide: type) -> np.ndarray:
        total = self.exposure(detector, indices[0])
        for index in indices[1:]:
            total = np.add(total, self.exposure(detector, index), dtype=wide)
        return total

    @contextmanager
    def _intact(self, what: str) -> Iterator[None]:
        try:
            yield
        except (*STORE_ERRORS, KeyError) as error:
            raise FlimfuseError(f"The {what} in {self.path} is damaged or missing.") from error
