"""Other programs' Zarr, v2 or v3: an array, an OME-Zarr image, or a group of those."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.run_files import run_datasets
from flimfuse.storage.formats.volume import Volume, stack_shape

SLAB_BYTES = 2**28
"""The most of a volume that is kept in memory."""


@contextmanager
def open_zarr(path: Path) -> Iterator[list[Dataset]]:
    if (node := _node(path)) is None:
        raise FlimfuseError(f"{path} is not a Zarr folder: it has no zarr.json, .zarray or .zgroup.")
    yield run_datasets(path) if "flimfuse" in node.get("attributes", {}) else list(_datasets(path, ""))


def _node(path: Path) -> dict[str, Any] | None:
    """An array's or a group's metadata, with the attributes where version 3 keeps them."""
    found = {
        name: json.loads((path / name).read_bytes())
        for name in ("zarr.json", ".zarray", ".zgroup", ".zattrs")
        if (path / name).is_file()
    }
    attributes = {"attributes": found.pop(".zattrs", {})}
    return next((attributes | node for node in found.values()), None)


def _datasets(path: Path, name: str) -> Iterator[Dataset]:
    if (node := _node(path)) is None:
        return
    images = node["attributes"].get("ome", node["attributes"]).get("multiscales")
    if "shape" in node:
        yield _dataset(path, name or "array", paged=False)
    elif images:
        yield _dataset(path / images[0]["datasets"][0]["path"], name or "image", paged=True)
    else:
        for member in sorted(path.iterdir()):
            if member.is_dir() and not member.is_symlink():
                yield from _datasets(member, f"{name}/{member.name}".lstrip("/"))


def _dataset(path: Path, name: str, paged: bool) -> Dataset:
    if (node := _node(path)) is None:
        raise FlimfuseError(f"The array {path} is missing.")
    driver = "zarr3" if node["zarr_format"] == 3 else "zarr"
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": f"{path.resolve().as_posix()}/"}}

    def opened() -> ts.TensorStore:
        return ts.open(spec, read=True).result()

    return Dataset(
        name,
        tuple(node["shape"]),
        lambda: opened().read().result(),
        paged=paged,
        volume=lambda: _volume(opened()),
    )


def _volume(array: ts.TensorStore) -> Volume:
    stack = array[tuple(slice(None) if length > 1 else 0 for length in array.shape)]
    stack = stack if stack.ndim == 3 else stack[None]
    return Volume(stack_shape(array.shape), array.dtype.numpy_dtype, partial(_slices, stack))


def _slices(stack: ts.TensorStore) -> Iterator[np.ndarray]:
    """Each layer of chunks is decoded once."""
    depth, rows, _ = (length or 1 for length in stack.chunk_layout.read_chunk.shape or ())
    for first in range(0, stack.shape[0], depth):
        slab = stack[first : min(first + depth, stack.shape[0])].translate_to[0]
        if slab.size * slab.dtype.numpy_dtype.itemsize > SLAB_BYTES:
            yield from _through_disk(slab, rows)
        else:
            yield from map(np.copy, slab.read().result())  # a view would keep the whole slab alive


def _through_disk(slab: ts.TensorStore, rows: int) -> Iterator[np.ndarray]:
    """The slices of a layer that is too large for memory, unpacked into a temporary file by ``rows``."""
    (depth, height, width), dtype = slab.shape, slab.dtype.numpy_dtype
    with tempfile.TemporaryFile() as file:
        for y in range(0, height, rows):
            for z, strip in enumerate(slab[:, y : min(y + rows, height)].read().result()):
                file.seek((z * height + y) * width * dtype.itemsize)
                file.write(strip)
        file.seek(0)
        for _ in range(depth):
            yield np.frombuffer(file.read(height * width * dtype.itemsize), dtype).reshape(height, width)
