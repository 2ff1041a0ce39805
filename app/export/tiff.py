"""Results as OME-TIFF: the images for Fiji, and phasors for phasorpy."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from flimfuse.export.request import Export, pixel_size_um, unit_of
from flimfuse.export.stacks import Place, Stacks
from flimfuse.registration.layout import grid_shape
from flimfuse.storage.run.reader import StoredFrame

_CLASSIC_TIFF_BYTES = 2**31


def write_images(request: Export, path: Path) -> None:
    """One TZCYX image for each position, with a channel for each map. A frame with no result is NaN."""
    names, shape = request.results.outputs, grid_shape(request.grid)
    positions = _by_position(request)
    total, done = sum(len(time) * len(time[0]) for time in positions), 0

    def planes(frames: list[StoredFrame | None]) -> Iterator[np.ndarray]:
        nonlocal done
        for frame in frames:
            request.progress("Exporting", done / total)
            done += 1
            yield from (frame.image(name) if frame else np.full(shape, np.nan, np.float32) for name in names)

    big = 4 * total * len(names) * math.prod(shape) > _CLASSIC_TIFF_BYTES
    with tifffile.TiffWriter(path, bigtiff=big, ome=True) as file:
        for number, times in enumerate(positions):
            frames = [frame for stack in times for frame in stack]
            metadata = _scales(request) | _steps(times)
            metadata |= {
                "axes": "TZCYX",
                "Name": f"Position {number}",
                "Description": request.description,
                "Channel": {
                    "Name": [f"{name} ({unit_of(name)})" if unit_of(name) else name for name in names]
                },
                "Plane": [_plane(frame) for frame in frames for _ in names],
            }
            size = (len(times), len(times[0]), len(names), *shape)
            file.write(planes(frames), shape=size, dtype="float32", metadata=metadata, **_tags(request))


def write_phasors(request: Export, path: Path) -> None:
    """One frame's intensity and calibrated first harmonic, under the names that phasorpy looks for."""
    from flimfuse.runs.inspection import Inspection

    frame = request.frames[-1]
    real, imag = Inspection(frame).phasor
    period_ns = request.run.info.streams["spad"].period_ns
    assert period_ns
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, image in (("mean", frame.intensity), ("real", real), ("imag", imag)):
            metadata = {"Name": f"Phasor {name}", "axes": "YX", "Description": request.description}
            file.write(image, metadata=metadata | _scales(request), **_tags(request))
        file.write(np.array([[1000 / period_ns]]), metadata={"Name": "Phasor frequency"})
        file.write(np.array([[1]], np.uint32), metadata={"Name": "Phasor harmonic"})


def _by_position(request: Export) -> list[list[list[StoredFrame | None]]]:
    """Frames as [position][time][z]."""
    if request.frame is not None:
        return [[[request.frames[0]]]]
    stacks = Stacks(request.run)

    def frame_at(place: Place) -> StoredFrame | None:
        return None if (index := stacks.frame_at(place)) is None else request.run[index]

    positions, depth, times, channels = stacks.sizes
    return [
        [[frame_at(Place(p, z, t, c)) for z in range(depth)] for t in range(times)]
        for p, c in np.ndindex(positions, channels)
    ]


def _scales(request: Export) -> dict[str, Any]:
    sizes = zip("YX", pixel_size_um(request.grid) or (), strict=False)
    return {
        k: v
        for axis, um in sizes
        for k, v in ((f"PhysicalSize{axis}", um), (f"PhysicalSize{axis}Unit", "µm"))
    }


def _tags(request: Export) -> dict[str, Any]:
    """The pixel size again, for programs that read the TIFF tags and not the OME-XML."""
    tags: dict[str, Any] = {"photometric": "minisblack"}
    if size := pixel_size_um(request.grid):
        tags |= {"resolution": (1e4 / size[1], 1e4 / size[0]), "resolutionunit": "CENTIMETER"}
    return tags


def _steps(times: list[list[StoredFrame | None]]) -> dict[str, Any]:
    """The usual steps in time and z, where there are any."""
    seconds = [stack[0].time_s for stack in times if stack[0]]
    heights = [z for frame in times[0] if frame and (z := frame.record.stage_um[2]) is not None]
    steps: dict[str, Any] = {}
    for name, unit, values in (("TimeIncrement", "s", seconds), ("PhysicalSizeZ", "µm", heights)):
        if len(values) > 1 and (step := abs(float(np.median(np.diff(values))))):
            steps |= {name: step, f"{name}Unit": unit}
    return steps


def _plane(frame: StoredFrame | None) -> dict[str, Any]:
    if frame is None:
        return {}
    plane: dict[str, Any] = {"DeltaT": frame.time_s, "DeltaTUnit": "s"}
    for axis, um in zip("XYZ", frame.record.stage_um, strict=True):
        if um is not None:
            plane |= {f"Position{axis}": um, f"Position{axis}Unit": "µm"}
    return plane
