"""A cube on its way to a worker, compressed as it is in a run, at a tenth of its size."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from flimfuse.core.codec.chunks import compress, decompress
from flimfuse.core.cube import Cube


@dataclass(frozen=True, eq=False)
class PackedCube:
    """The ``chunk`` holds counts of this ``shape`` and ``dtype``. ``timing`` has a cube's other fields."""

    chunk: np.ndarray
    shape: tuple[int, ...]
    dtype: str
    timing: dict[str, Any]

    @classmethod
    def of(cls, cube: Cube) -> Self:
        counts = _narrowed(cube.counts)
        timing = {name: value for name, value in vars(cube).items() if name != "counts"}
        return cls(compress(counts, counts.dtype), counts.shape, counts.dtype.name, timing)

    def unpacked(self) -> Cube:
        counts = decompress(self.chunk, self.shape, np.dtype(self.dtype), narrow=True)
        return Cube(_narrowed(counts), **self.timing)


def _narrowed(counts: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them, which at video rate is a byte."""
    if counts.itemsize == 1 or counts.dtype.kind != "u":
        return counts
    return counts.astype(np.min_scalar_type(counts.max()), copy=False)
