"""A run as a source of arrays, like any other file. Only what its journal has committed is there."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from flimfuse.registration.layout import grid_shape
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.volume import Volume
from flimfuse.storage.run.reader import Run, open_run


def run_datasets(path: Path) -> list[Dataset]:
    """The current results up to the last processed frame, the camera's exposures, and the photons."""
    run, found = open_run(path), []
    count = max((frame.record.index + 1 for frame in run if frame.processed), default=0)
    if run.results and count:
        shape = (count, *grid_shape(run.results.registrations[0]))
        for name in run.results.outputs:
            images = _series(name, shape, "float32", partial(_image, run, name))
            found.append(replace(images, default_for="image" if name == "intensity" else None))
    if exposures := run.lengths["camera"]:
        stream = run.info.streams["camera"]
        images = _series("camera", (exposures, *stream.shape), stream.dtype, partial(run.exposure, "camera"))
        found.append(images if found else replace(images, default_for="image"))
    if "spad" in run.info.streams and len(run) == 1 and len(run.frames[0].shots) == 1:
        found.append(_photons(run))
    return found


def _image(run: Run, name: str, index: int) -> np.ndarray:
    return run[index].image(name)


def _series(name: str, shape: tuple[int, ...], dtype: str, read: Callable[[int], np.ndarray]) -> Dataset:
    def slices() -> Iterator[np.ndarray]:
        return map(read, range(shape[0]))

    volume = Volume(shape, np.dtype(dtype), slices)
    return Dataset(
        name, shape, lambda: np.stack(list(volume)), paged=True, volume=lambda: volume, slice_at=read
    )


def _photons(run: Run) -> Dataset:
    stream, shot = run.info.streams["spad"], run.frames[0].shots[0]
    return Dataset(
        "spad",
        stream.shape,
        lambda: run.cube(shot).counts,
        bin_axis=2,
        bin_width_ns=stream.bin_width_ns,
        period_ns=stream.period_ns,
        exposure_ms=shot.exposure_ms or np.nan,
        readouts=shot.readouts,
        start_ns=stream.start_ns,
        gate_ns=stream.gate_ns,
        default_for="cube",
    )
