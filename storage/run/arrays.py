"""A Zarr array that is cut along its first axis alone, so that a time point is one file.

What it holds comes from the journal. Its ``zarr.json`` is written for other programs, and is never read.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.disk import read_file, write_file
from flimfuse.storage.run import chunks
from flimfuse.storage.run.packed import PackedPath

_CHUNK_NAME = re.compile(r"(?:c\.)?([0-9]+)(?:\.0)*")


@dataclass(frozen=True)
class Array:
    """``chunk`` is a chunk's shape. With four axes, the second is the innermost on disk and in memory."""

    path: Path
    chunk: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def series(cls, path: Path, shape: tuple[int, ...], dtype: str = "float32") -> Self:
        """Time points that are (y, x) or (y, x, h) in memory, and (t, y, x) or (t, h, y, x) to Zarr."""
        return cls(path, (1, *shape[2:], *shape[:2]), np.dtype(dtype))

    @cached_property
    def separator(self) -> str:
        """Formats 1 and 2 have a folder for each axis of each chunk."""
        return "/" if (self.path / "c").is_dir() else "."

    def file(self, index: int) -> Path:
        return self.path / self.separator.join(["c", str(index), *"000"][: len(self.chunk) + 1])

    def on_disk(self) -> set[int]:
        """The chunks that have a file, committed or not."""
        folder = self.path / "c" if self.separator == "/" else self.path
        names = (path.name for path in folder.iterdir()) if folder.is_dir() else ()
        return {int(match[1]) for name in names if (match := _CHUNK_NAME.fullmatch(name))}

    def write(self, index: int, values: np.ndarray | chunks.Chunk) -> chunks.Chunk:
        """Returns what it wrote, which can be written again in place of the same values."""
        chunk = values if isinstance(values, chunks.Chunk) else chunks.encode(values, self.dtype)
        write_file(self.file(index), *chunk)
        return chunk

    def read(self, index: int, narrow: bool = False) -> np.ndarray:
        shape = (*self.chunk[:1], *self.chunk[2:], *self.chunk[1:2]) if len(self.chunk) == 4 else self.chunk
        return chunks.decode(self.checked(index)[0], shape, self.dtype, narrow)

    def fault(self, index: int) -> str | None:
        """What is wrong with a chunk, if anything."""
        try:
            self.checked(index)
        except FlimfuseError as error:
            return str(error)
        return None

    def metadata(self, length: int | None = None, axes: str = "") -> dict[str, Any]:
        """Its ``zarr.json``: of a single chunk, or of ``length`` time points."""
        order = [{"name": "transpose", "configuration": {"order": [0, 2, 3, 1]}}] * (len(self.chunk) == 4)
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [*self.chunk] if length is None else [length, *self.chunk[1:]],
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [n or 1 for n in self.chunk]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": self.separator}},
            "codecs": order + chunks.codecs(self.dtype),
            "fill_value": {"f": "NaN", "b": False}.get(self.dtype.kind, 0),
        } | ({"dimension_names": list(axes)} if axes else {})

    def checked(self, index: int) -> tuple[memoryview, bytes]:
        """A sound chunk's bytes, and its checksum."""
        path = self.file(index)
        try:
            whole = (
                np.frombuffer(path.read_bytes(), np.uint8)
                if isinstance(path, PackedPath)
                else read_file(path)
            )
        except FileNotFoundError:
            raise FlimfuseError(f"{path} is missing.") from None
        except OSError as error:
            raise FlimfuseError(f"Cannot read {path}: {error.strerror}.") from error
        body, checksum = whole[:-4], whole[-4:].tobytes()
        if not chunks.is_sound(body, checksum, math.prod(self.chunk) * self.dtype.itemsize):
            raise FlimfuseError(f"{path} is damaged.")
        return body.data, checksum
