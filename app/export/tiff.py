"""Results as OME-TIFF: the images for Fiji, and phasors for phasorpy."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from flimfuse.export.request import Export, has_lifetime, pixel_size_um
from flimfuse.export.stacks import Place
from flimfuse.export.view import unit_of
from flimfuse.registration.layout import grid_shape
from flimfuse.storage.run.reader import StoredFrame

_CLASSIC_TIFF_BYTES = 2**31
Grid = list[list[list[StoredFrame | None]]]
"""One position's frames, as [time][z][channel]. None is a frame that is lost."""


def write_images(request: Export, path: Path) -> None:
    """One TZCYX image for each position, with a channel for each map of each of the plan's channels.

    A frame with no result is NaN.
    """
    stacks, shape, placed = request.stacks, grid_shape(request.grid), request.placed
    maps = {place.channel: _maps_of(request, frame) for frame, place in placed}
    maps = dict(sorted(maps.items()))
    names = [_channel_label(stacks.channel_name(c), name) for c, own in maps.items() for name in own]
    positions = {p: _grid_of(request, p, list(maps)) for p in sorted({place.position for _, place in placed})}
    total, done = len(names) * sum(len(grid) * len(grid[0]) for grid in positions.values()), itertools.count()

    def image(frame: StoredFrame | None, name: str) -> np.ndarray:
        request.progress("Exporting", next(done) / total)
        return frame.image(name) if frame else np.full(shape, np.nan, np.float32)

    with tifffile.TiffWriter(
        path, bigtiff=4 * total * math.prod(shape) > _CLASSIC_TIFF_BYTES, ome=True
    ) as file:
        for position, grid in positions.items():
            taken = (
                pair for stack in grid for plane in stack for pair in zip(plane, maps.values(), strict=True)
            )
            planes = [(frame, name) for frame, own in taken for name in own]
            metadata = _scales(request) | _steps(grid)
            metadata |= {
                "axes": "TZCYX",
                "Name": _xml(stacks.position_title(position)),
                "Description": _xml(request.description),
                "Channel": {"Name": list(map(_xml, names))},
                "Plane": [_plane(frame) for frame, _ in planes],
            }
            size, images = (len(grid), len(grid[0]), len(names), *shape), (image(*plane) for plane in planes)
            file.write(images, shape=size, dtype="float32", metadata=metadata, **_tags(request))


def write_phasors(request: Export, path: Path) -> None:
    """One frame's intensity and calibrated first harmonic, under the names that phasorpy looks for."""
    from flimfuse.runs.inspection import Inspection

    frame = request.shown
    real, imag = Inspection(frame).phasor
    period_ns = request.run.info.streams["spad"].period_ns
    assert period_ns
    which = (
        f"Frame {frame.record.index} at {frame.time_s:.2f} s",
        request.stacks.caption(frame.record.index),
    )
    about: dict[str, Any] = {
        "axes": "YX",
        "Description": _xml(f"{request.description} {': '.join(filter(None, which))}."),
    }
    about |= _scales(request) | {"Plane": [_plane(frame)]}
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, image in (("mean", frame.intensity), ("real", real), ("imag", imag)):
            file.write(image, metadata={"Name": f"Phasor {name}"} | about, **_tags(request))
        file.write(np.array([[1000 / period_ns]]), metadata={"Name": "Phasor frequency"})
        file.write(np.array([[1]], np.uint32), metadata={"Name": "Phasor harmonic"})


def _maps_of(request: Export, frame: StoredFrame) -> tuple[str, ...]:
    marker = has_lifetime(request.results) and frame.record.camera_only
    return ("intensity",) if marker else request.results.outputs


def _channel_label(channel: str, name: str) -> str:
    return f"{channel} {name}".strip() + (f" ({unit_of(name)})" if unit_of(name) else "")


def _grid_of(request: Export, position: int, channels: list[int]) -> Grid:
    view, stacks = request.view, request.stacks
    if view.frame is not None:
        return [[[request.frames[0]]]]

    def frame_at(z: int, time: int, channel: int) -> StoredFrame | None:
        index = stacks.frame_at(Place(position, z, time, channel))
        return None if index is None else request.run[index]

    depths = range(stacks.sizes.z) if view.z is None else [view.z]
    times = range(request.first, stacks.sizes.time)
    return [[[frame_at(z, time, channel) for channel in channels] for z in depths] for time in times]


def _xml(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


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


def _steps(grid: Grid) -> dict[str, Any]:
    """The usual steps in time and z, where there are any."""
    unknown = math.nan, math.nan
    values = np.array(
        [[[(f.time_s, f.record.stage_um[2]) if f else unknown for f in c] for c in z] for z in grid], float
    )
    changes = np.diff(values[..., 0], axis=0), np.diff(values[..., 1], axis=1)
    steps: dict[str, Any] = {}
    for name, unit, change in zip(("TimeIncrement", "PhysicalSizeZ"), ("s", "µm"), changes, strict=True):
        if np.isfinite(change).any() and (step := abs(float(np.nanmedian(change)))):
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
