"""Coarser copies of a run's results, and display settings, for napari and other OME-Zarr viewers."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorstore as ts

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.writer import RunWriter
from flimfuse.storage.run.zarr_io import STORE_ERRORS, create_array, open_array, read_attributes, write_group

COARSEST_SIDE = 256
_FRAMES_FOR_LIMITS = 3


def add_pyramids(path: str | Path, progress: Progress = silent) -> None:
    """Halve the current results until they fit in 256 pixels, and give every image its display range.

    It takes the run's lock, and writes only what is missing. A level is announced once it is whole.
    """
    with RunWriter(path):
        run = open_run(path)
        done = [frame.record.index for frame in run if frame.processed]
        names = run.results.outputs if run.results and done else ()
        try:
            for number, name in enumerate(names):
                levels = _levels(run, name)
                for count, index in enumerate(done):
                    progress("Adding pyramids", (number + count / len(done)) / len(names))
                    _fill(run, name, levels, index)
                _describe(run.path / name, len(levels), [run[i].image(name) for i in _spread(done)])
            if exposures := _spread([exposure.index for exposure in run.exposures.get("camera", [])]):
                _describe(run.path / "camera", 0, [run.exposure("camera", i) for i in exposures])
        except STORE_ERRORS as error:
            raise FlimfuseError(f"Cannot add pyramids to {path}: {error}") from error


def halved(image: np.ndarray) -> np.ndarray:
    """The mean of what is known in each 2×2 block. An odd last row or column stands alone."""
    image = np.pad(image, [(0, length % 2) for length in image.shape], constant_values=np.nan)
    known = np.isfinite(image)
    total, share = (
        cv2.resize(part, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        for part in (np.where(known, image, np.float32(0)), known.astype(np.float32))
    )
    with np.errstate(invalid="ignore"):
        return total / share


def _levels(run: Run, name: str) -> list[ts.TensorStore]:
    """The arrays below full resolution, made or lengthened as need be."""
    shape = open_array(run.path / name / "0").shape[1:]
    levels: list[ts.TensorStore] = []
    while max(shape) > COARSEST_SIDE:
        shape, path = tuple(math.ceil(n / 2) for n in shape), run.path / name / str(len(levels) + 1)
        if not (path / "zarr.json").exists():
            create_array(path, (len(run), *shape), (1, *shape), "float32", list("tyx"))
        levels.append(open_array(path).resize(exclusive_max=[len(run), *shape], expand_only=True).result())
    return levels


def _fill(run: Run, name: str, levels: list[ts.TensorStore], index: int) -> None:
    """A result never changes within its set, and chunks appear whole, so one that exists is right."""
    if all((run.path / name / f"{n + 1}/c/{index}/0/0").exists() for n in range(len(levels))):
        return
    image, writes = run[index].image(name), []
    for level in levels:
        image = halved(image)
        writes.append(level[index].write(image).commit)
    for write in writes:
        write.result()


def _describe(group: Path, levels: int, examples: list[np.ndarray]) -> None:
    attributes = read_attributes(group)
    image = attributes["ome"]["multiscales"][0]
    full = image["datasets"][0]
    step = full["coordinateTransformations"][0]["scale"]
    image["datasets"] = [full, *(_dataset(level + 1, step) for level in range(levels))]
    if levels:
        image["type"] = "mean"
    values = np.concatenate([example[::3, ::3].ravel() for example in examples]).astype(float)
    if np.isfinite(values).any():
        least, start, end, most = np.nanquantile(values, [0, 0.01, 0.995, 1]).tolist()
        window = {"min": min(least, 0.0), "start": start, "end": max(end, start + 1e-6), "max": most + 1e-6}
        channel = {"label": group.name, "color": "FFFFFF", "active": True, "window": window}
        attributes["ome"]["omero"] = {"channels": [channel], "rdefs": {"model": "greyscale"}}
    write_group(group, attributes)


def _dataset(level: int, step: list[float]) -> dict[str, Any]:
    """A coarse pixel's centre is the middle of those that it covers."""
    time, *space = step
    scale = {"type": "scale", "scale": [time, *(size * 2**level for size in space)]}
    shift = {"type": "translation", "translation": [0.0, *(size * (2**level - 1) / 2 for size in space)]}
    return {"path": str(level), "coordinateTransformations": [scale, shift]}


def _spread(indices: list[int]) -> list[int]:
    return indices[:: max(1, math.ceil(len(indices) / _FRAMES_FOR_LIMITS))]
