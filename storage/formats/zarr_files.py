"""Other programs' Zarr, v2 or v3: an array, an OME-Zarr image, or a group of those."""

import itertools
import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import spans
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.run_files import run_datasets
from flimfuse.storage.formats.volume import Volume, stack_shape
from flimfuse.storage.run.folder import is_run

if TYPE_CHECKING:
    import zarr

SLAB_BYTES = 2**28
"""The most of a volume that is kept in memory."""


@contextmanager
def open_zarr(path: Path) -> Iterator[list[Dataset]]:
    yield run_datasets(path) if is_run(path) else _foreign(path)


def _foreign(path: Path) -> list[Dataset]:
    import zarr  # it takes a quarter of a second, which most commands need not spend

    with warnings.catch_warnings(action="ignore", category=zarr.errors.ZarrUserWarning):  # of stray files
        try:
            return list(_datasets(zarr.open(path, mode="r")))
        except zarr.errors.NodeNotFoundError:
            raise FlimfuseError(
                f"{path} is not a Zarr folder: it has no zarr.json, .zarray or .zgroup."
            ) from None


def _datasets(node: Any) -> Iterator[Dataset]:
    if hasattr(node, "shape"):
        yield _dataset(node, node.path or "array", paged=False)
    elif images := node.attrs.get("ome", node.attrs).get("multiscales"):
        yield _dataset(node[images[0]["datasets"][0]["path"]], node.path or "image", paged=True)
    else:
        for name, member in sorted(node.members()):
            if not (node.store.root / node.path / name).is_symlink():  # it could lead in a circle
                yield from _datasets(member)


def _dataset(array: "zarr.Array", name: str, paged: bool) -> Dataset:
    def volume() -> Volume:
        return Volume(stack_shape(array.shape), array.dtype, partial(_slices, array))

    return Dataset(name, array.shape, partial(np.asarray, array), paged=paged, volume=volume)


def _slices(array: "zarr.Array") -> Iterator[np.ndarray]:
    """Each layer of chunks is decoded once."""
    *depths, y_axis, x_axis = (axis for axis, length in enumerate(array.shape) if length > 1)
    height, width = array.shape[y_axis], array.shape[x_axis]

    def read(part: dict[int, slice]) -> np.ndarray:
        values = np.asarray(array[tuple(part.get(axis, slice(None)) for axis in range(array.ndim))])
        return values.reshape(-1, values.shape[y_axis], width)

    steps = {axis: array.chunks[axis] if axis == depths[-1] else 1 for axis in depths}
    for firsts in itertools.product(*(range(0, array.shape[axis], steps[axis]) for axis in depths)):
        layer = {axis: slice(first, first + steps[axis]) for axis, first in zip(depths, firsts, strict=True)}
        if math.prod(steps.values()) * height * width * array.dtype.itemsize <= SLAB_BYTES:
            yield from map(np.copy, read(layer))  # a view would keep the whole layer alive
        else:
            rows = spans(height, array.chunks[y_axis])
            yield from _through_disk((read(layer | {y_axis: span}) for span in rows), height)


def _through_disk(strips: Iterator[np.ndarray], height: int) -> Iterator[np.ndarray]:
    """The slices of a layer that is too large for memory, from its (z, rows, x) strips."""
    with tempfile.TemporaryFile() as file:
        y = 0
        for strip in strips:
            row_bytes = strip[0, 0].nbytes
            for z, part in enumerate(strip):
                file.seek((z * height + y) * row_bytes)
                file.write(part.tobytes())
            y += strip.shape[1]
        file.seek(0)
        while data := file.read(height * row_bytes):
            yield np.frombuffer(data, strip.dtype).reshape(height, -1)
