"""Runs that are written in one go, from users' files and their results."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.settings import Recipe
from flimfuse.storage.run.records import Ended, Stream
from flimfuse.storage.run.writer import RunWriter


@dataclass(frozen=True, eq=False)
class Raw:
    """A frame's input: the camera's (exposure, y, x), a cube or fitted samples as in a ``Pair``, or both."""

    camera: np.ndarray | None = None
    spad: Cube | np.ndarray | None = None


def store_run(
    out: Path,
    frames: Iterable[tuple[Raw, Outcome]],
    registration: Registration,
    calibrations: Calibrations,
    recipe: Recipe,
    sources: dict[str, object],
) -> None:
    """Write each frame as it comes, with its raw data. A failure leaves nothing behind.

    Frames from a camera alone are the planes of a volume.
    """
    frames = iter(frames)
    first = next(frames)
    streams = {name: _stream(arrays[0], name, first[0]) for name, arrays in _exposures(first[0]).items()}
    writer = RunWriter.create(
        out, calibrations, simulated=False, streams=streams, settings={"files": sources}
    )
    try:
        with writer:
            writer.begin_results(recipe, (registration,), images=tuple(first[1].images))
            for index, (raw, outcome) in enumerate(chain([first], frames)):
                writer.add_frame(_exposures(raw), _shot(raw), step={"z": index} if raw.spad is None else {})
                writer.commit_result(index, outcome)
            writer.commit(Ended())
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # made just now, from files that are still there
        raise


def _exposures(raw: Raw) -> dict[str, list[np.ndarray]]:
    arrays = {}
    if raw.camera is not None:
        whole = raw.camera.dtype in (np.uint8, np.uint16)
        arrays["camera"] = list(raw.camera if whole else raw.camera.astype(np.float32, copy=False))
    if isinstance(raw.spad, Cube):
        arrays["spad"] = [raw.spad.counts]
    elif raw.spad is not None:
        arrays["samples"] = [np.moveaxis(raw.spad, 0, -1)]
    return arrays


def _stream(array: np.ndarray, name: str, raw: Raw) -> Stream:
    timing = ("bin_width_ns", "period_ns", "gate_ns") if name == "spad" else ()
    return Stream(
        shape=array.shape, dtype=array.dtype.name, **{key: getattr(raw.spad, key) for key in timing}
    )


def _shot(raw: Raw) -> dict[str, Any]:
    if not isinstance(cube := raw.spad, Cube):
        return {}
    return {
        "exposure_ms": None if np.isnan(cube.exposure_ms) else cube.exposure_ms,
        "readouts": cube.readouts,
    }
