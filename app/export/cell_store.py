"""Frames' outlines in a temporary file, so that a long run's need no memory."""

import os
import tempfile
import zlib

import numpy as np

from flimfuse.export.cell_outlines import NumberedCells
from flimfuse.processing.analysis.cells.shapes import runs


class OutlineStore:
    """Each image is kept as the length and the cell of each stretch of its rows."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape, self._file = shape, tempfile.TemporaryFile(prefix="flimfuse-")  # noqa: SIM115
        self._spans: dict[int, tuple[int, int]] = {}

    def write(self, index: int, cells: NumberedCells) -> None:
        starts, labels = runs(cells.labels)
        stretches = np.diff(starts, append=cells.labels.size), np.append(0, cells.numbers)[labels]
        packed = zlib.compress(np.array(stretches, np.uint32).tobytes(), 1)
        self._spans[index] = self._file.seek(0, os.SEEK_END), self._file.write(packed)

    def read(self, index: int) -> NumberedCells:
        start, size = self._spans[index]
        self._file.seek(start)
        lengths, numbers = np.frombuffer(zlib.decompress(self._file.read(size)), np.uint32).reshape(2, -1)
        return NumberedCells.given(numbers.repeat(lengths).reshape(self._shape))

    def close(self) -> None:
        self._file.close()
