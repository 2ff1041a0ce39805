"""The ``zarr.json`` files, for other programs. They follow from the journal, so all can be made again."""

import json
import math
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.storage.disk import files_under, make_folder, write_file
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.calibrations import CALIBRATION, arrays_of
from flimfuse.storage.run.folder import RunFolder, read_node
from flimfuse.storage.run.places import EARLIER, SUMS
from flimfuse.storage.run.records import FORMAT_VERSION, ResultSet

Nodes = Iterator[tuple[Path, dict[str, Any]]]
"""Folders, each after its parent, with what their ``zarr.json`` holds."""

_FRAMES_FOR_LIMITS = 3
_PIXELS_FOR_LIMITS = 256  # along each side


def write_nodes(nodes: Nodes) -> None:
    """Write those that differ from what is there. Attributes that other programs have added stay."""
    for folder, node in nodes:
        found = read_node(folder)
        if attributes := found.get("attributes"):
            node = node | {"attributes": attributes | node.get("attributes", {})}
        if node != found:
            make_folder(folder)
            write_file(folder / "zarr.json", json.dumps(node, indent=1).encode())


def damaged_nodes(run: RunFolder) -> Iterator[Path]:
    """The ``zarr.json`` files that are not as they should be, in folders that hold data.

    Those that earlier formats wrote are worded differently, and need only be readable.
    """
    for folder, node in all_nodes(run, room=1):
        found = read_node(folder)
        sound = _says(found, node) if 0 in run.calibration_sets else found
        files = files_under(folder) if not sound and folder.is_dir() else ()
        data = (path for path in files if path.suffix not in (".json", ".partial"))
        if not sound and (folder.name == "OME" or any(data)):  # a crash can leave a new folder bare
            yield folder / "zarr.json"


def all_nodes(run: RunFolder, room: int = 0) -> Nodes:
    """Those of a run at rest. None is for a folder of earlier results or calibrations that is lost."""
    yield from root_node(run)
    yield run.path / "records", group()
    names = list(run.info.streams)
    for name in names:
        yield from image_nodes(run, name, None, room)
    for results in run.result_sets:
        for name in run.array_names(results):
            place = run.places.of(results, name)
            if place.parent != run.path and place.exists():
                yield from ((folder, group()) for folder in (run.path / EARLIER, place.parent))
                yield from image_nodes(run, name, results, room)
            elif place.parent == run.path and results is run.result_sets[-1]:
                yield from image_nodes(run, name, results, room)
    on_top = [name for last in run.result_sets[-1:] for name in last.outputs if (run.path / name).exists()]
    yield run.path / "OME", group(ome={"version": "0.5", "series": on_top + names})
    yield run.path / CALIBRATION, group()
    for record in run.calibration_sets.values():
        if (folder := run.path / CALIBRATION / str(record.number)).exists():
            yield folder, group(members=dict.fromkeys(record.arrays, True))
            yield from (
                (folder / key, group(members=dict.fromkeys(part, False)))
                for key, part in record.arrays.items()
            )
            yield from ((array.path, array.metadata()) for array in arrays_of(run.path, record).values())


def root_node(run: RunFolder) -> Nodes:
    """That of a run of an earlier format is its only copy, and is left alone."""
    if run.info.format == FORMAT_VERSION:
        info = run.info.model_dump(mode="json", exclude={"kind"}, exclude_unset=True)
        yield run.path, group(ome={"version": "0.5", "bioformats2raw.layout": 3}, flimfuse=info)


def image_nodes(run: RunFolder, name: str, results: ResultSet | None, room: int = 0) -> Nodes:
    """An OME-Zarr image: raw, or of a set of results. It is never shorter than the chunks that it has.

    While it grows, it has ``room`` for so many time points, and no pyramid or display range.
    """
    array = run.result_array(results, name) if results else run.raw_array(name)
    present = array.on_disk()
    length = max(room, run.lengths["frames" if results else name], max(present, default=-1) + 1)
    axes = [_axis("t", "time", "second", run.info.interval_s)]
    if len(array.chunk) == 4:
        width_ns = None if results else run.info.streams[name].bin_width_ns
        axes.append(_axis("h", "microtime" if width_ns else "value", "nanosecond", width_ns))
    pixel_um = results.registrations[0].pixel_um if results and name != SUMS else None
    axes += [_axis(letter, "space", "micrometer", pixel_um) for letter in "yx"]
    pyramid = takewhile(lambda level: not room and level.path.is_dir(), (coarser(array, n) for n in count(1)))
    levels = [array, *pyramid]
    whole = next((n for n, level in enumerate(levels) if n and present - level.on_disk()), len(levels))
    datasets = [_dataset(number, [step for _, step in axes]) for number in range(whole)]
    image = {"name": name, "axes": [axis for axis, _ in axes], "datasets": datasets}
    ome = {"version": "0.5", "multiscales": [image | ({"type": "mean"} if whole > 1 else {})]}
    if not room and len(array.chunk) == 3:
        ome |= _display_range(array, sorted(present), name)
    about = {"results": results.name, "caveat": results.caveat} if results else {}
    yield array.path.parent, group(ome=ome, **{key: text for key, text in about.items() if text})
    letters = "".join(axis["name"] for axis, _ in axes)
    yield from ((level.path, level.metadata(length, letters)) for level in levels)


def coarser(array: Array, level: int) -> Array:
    """An image's array at a level of its pyramid."""
    shape = tuple(math.ceil(length / 2**level) for length in array.chunk[-2:])
    return Array.series(array.path.with_name(str(level)), shape)


def group(**attributes: Any) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def _says(found: Any, model: Any) -> bool:
    """Whether a node says all that the model does, but for what changes as a run grows."""
    if isinstance(model, dict) and isinstance(found, dict):
        model = {key: value for key, value in model.items() if key != "series"}
        if "shape" in model and isinstance(found.get("shape"), list):
            model["shape"] = found["shape"][:1] + model["shape"][1:]
        return all(_says(found.get(key), value) for key, value in model.items())
    if isinstance(model, list) and isinstance(found, list):
        return len(found) >= len(model) and all(map(_says, found, model))
    return found == model


def _axis(name: str, kind: str, unit: str, step: float | None) -> tuple[dict[str, Any], float]:
    """An axis and its step. One whose step is unknown claims no unit."""
    return {"name": name, "type": kind} | ({"unit": unit} if step else {}), step or 1.0


def _dataset(level: int, steps: list[float]) -> dict[str, Any]:
    """A coarse pixel's centre is the middle of those that it covers."""
    scale = {"type": "scale", "scale": [*steps[:-2], *(size * 2**level for size in steps[-2:])]}
    shift = {"type": "translation", "translation": [0.0, *(size * (2**level - 1) / 2 for size in steps[-2:])]}
    return {"path": str(level), "coordinateTransformations": [scale, shift] if level else [scale]}


def _display_range(array: Array, indices: list[int], label: str) -> dict[str, Any]:
    spread = indices[:: max(1, math.ceil(len(indices) / _FRAMES_FOR_LIMITS))]
    step = max(1, min(array.chunk[1:]) // _PIXELS_FOR_LIMITS)
    values = np.array([array.read(i)[0, ::step, ::step] for i in spread if not array.fault(i)], float)
    if not (values := values[np.isfinite(values)]).size:
        return {}
    least, start, end, most = np.quantile(values, [0, 0.01, 0.995, 1]).tolist()
    window = {"min": min(least, 0.0), "start": start, "end": max(end, start + 1e-6), "max": most + 1e-6}
    channel = {"label": label, "color": "FFFFFF", "active": True, "window": window}
    return {"omero": {"channels": [channel], "rdefs": {"model": "greyscale"}}}
