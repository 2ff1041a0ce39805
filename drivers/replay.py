"""Detectors that play back files, one for each trigger, starting over after the last."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import Field

from flimfuse.core.checks import shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model, Positive, RigPath
from flimfuse.core.settings import RigSettings
from flimfuse.drivers.paced import PacedDetector, SoftwareTrigger
from flimfuse.drivers.protocol import DetectorInfo, Reading, Request
from flimfuse.storage.readers import read_cube, read_image, split_source


class ReplayOptions(Model):
    files: tuple[RigPath, ...] = Field(min_length=1)
    bin_width_ns: Positive | None = None
    axes: str | None = None


class ReplaySpad(PacedDetector):
    """Plays back the cubes in ``spad.options.files``."""

    def __init__(self, settings: RigSettings, trigger: SoftwareTrigger | None = None) -> None:
        options = ReplayOptions.checked(settings.spad.options, "spad.options", settings.folder)
        _check_present(options.files)
        if settings.camera.driver == "replay" and len(options.files) != len(settings.camera.files):
            raise FlimfuseError("camera.files and spad.options.files must list as many files as each other.")

        @lru_cache(maxsize=1)
        def load(path: Path) -> Cube:
            return read_cube(path, settings.laser.period_ns, options.bin_width_ns, axes=options.axes)

        def source(number: int, time_s: float, request: Request) -> Reading:
            path = options.files[number % len(options.files)]
            cube = load(path)
            if (cube.counts.shape, cube.bin_width_ns) != (info.shape, info.bin_width_ns):
                raise FlimfuseError(f"{path} has another shape or bin width than {options.files[0]}.")
            return Reading(cube.counts, time_s, exposure_ms=cube.exposure_ms, readouts=cube.readouts)

        first = load(options.files[0])
        info = DetectorInfo(first.counts.shape, "uint32", bin_width_ns=first.bin_width_ns, calibrated=True)
        super().__init__(info, source, trigger or SoftwareTrigger())


def replay_camera(files: tuple[Path, ...], trigger: SoftwareTrigger) -> PacedDetector:
    """A sensor that plays back images."""
    _check_present(files)
    load = lru_cache(maxsize=1)(read_image)
    first = load(files[0])
    info = DetectorInfo(first.shape, "uint16" if np.can_cast(first.dtype, np.uint16) else "float32")

    def source(number: int, time_s: float, request: Request) -> Reading:
        path = files[number % len(files)]
        image = load(path)
        if (image.shape, image.dtype) != (first.shape, first.dtype):
            raise FlimfuseError(f"{path} is not {shape_text(first.shape)} {first.dtype}, as {files[0]} is.")
        return Reading(image, time_s)

    return PacedDetector(info, source, trigger)


def _check_present(files: tuple[Path, ...]) -> None:
    for source in files:
        if not (path := split_source(source)[0]).exists():
            raise FlimfuseError(f"There is no file {path}.")
