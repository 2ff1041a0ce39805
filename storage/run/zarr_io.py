"""Zarr v3 groups and arrays through tensorstore, which syncs every file that it writes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

_CONTEXT = ts.Context({"file_io_locking": {"mode": "none"}})  # the run's own lock allows one writer
STORE_ERRORS = (ValueError, OSError, IndexError)
"""What tensorstore raises for a full disk, a missing chunk or a bad checksum."""


def write_file(path: Path, data: bytes) -> None:
    """Replace a file, whole and durably, making its folder if need be."""
    ts.KvStore.open(_folder(path.parent), context=_CONTEXT).result().write(path.name, data).result()


def write_group(path: Path, attributes: dict[str, Any] | None = None) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    write_file(path / "zarr.json", json.dumps(group, indent=1).encode())


def read_attributes(path: Path) -> dict[str, Any]:
    return json.loads((path / "zarr.json").read_bytes())["attributes"]


def blosc_settings(dtype: np.dtype) -> dict[str, Any]:
    shuffle = "shuffle" if dtype.kind == "f" else "bitshuffle"
    return {"cname": "lz4", "clevel": 3, "shuffle": shuffle, "typesize": dtype.itemsize, "blocksize": 0}


def create_array(
    path: Path, shape: tuple[int, ...], chunk: tuple[int, ...], dtype: str, names: list[str] | None = None
) -> ts.TensorStore:
    """An array with checksummed chunks. With four axes, the second is the innermost on disk."""
    floating = np.dtype(dtype).kind == "f"
    codecs = [
        *([{"name": "transpose", "configuration": {"order": [0, 2, 3, 1]}}] if len(shape) == 4 else []),
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": blosc_settings(np.dtype(dtype))},
        {"name": "crc32c"},
    ]
    metadata = {
        "shape": shape,
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "codecs": codecs,
        "fill_value": "NaN" if floating else False if dtype == "bool" else 0,
    } | ({"dimension_names": names} if names else {})
    return ts.open(
        _spec(path) | {"metadata": metadata}, create=True, delete_existing=True, context=_CONTEXT
    ).result()


def open_array(path: Path) -> ts.TensorStore:
    return ts.open(_spec(path), context=_CONTEXT).result()


def write_tree(path: Path, tree: dict[str, Any]) -> None:
    """Nested dictionaries of small arrays, as groups."""
    for name, item in tree.items():
        if isinstance(item, dict):
            write_tree(path / name, item)
        else:
            chunk = tuple(max(n, 1) for n in item.shape)
            create_array(path / name, item.shape, chunk, item.dtype.name).write(item).result()
    write_group(path, {"members": {name: isinstance(item, dict) for name, item in tree.items()}})


def read_tree(path: Path) -> dict[str, Any]:
    """What ``write_tree`` wrote."""
    return {
        name: read_tree(path / name) if is_group else open_array(path / name).read().result()
        for name, is_group in read_attributes(path)["members"].items()
    }


def _folder(path: Path) -> dict[str, Any]:
    return {"driver": "file", "path": f"{path.resolve().as_posix()}/"}


def _spec(path: Path) -> dict[str, Any]:
    # A dark frame is written like any other, so that a missing chunk is always an error.
    return {
        "driver": "zarr3",
        "kvstore": _folder(path),
        "store_data_equal_to_fill_value": True,
        "fill_missing_data_reads": False,
    }
