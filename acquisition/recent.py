"""The last few exposures, kept in memory on their way to disk so that a live job need not read them back."""

from collections import deque

import numpy as np

from flimfuse.core.codec.chunks import decompress
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.raw_writer import Write
from flimfuse.storage.run.writer import RunWriter

_KEPT = 16  # half a second at full rate, so that a brief delay does not add the cost of reading to itself


class RecentExposures(RunFolder):
    """A reader of the run that ``writer`` records. Of a cube it keeps the chunk, which is what is sent."""

    def __init__(self, writer: RunWriter) -> None:
        super().__init__(writer.path)
        self._writer = writer
        self.loaded, self.calibration_sets = writer.folder.loaded, writer.folder.calibration_sets
        self._pictures: deque[tuple[int, np.ndarray]] = deque(maxlen=_KEPT)
        self._cubes: deque[Write] = deque(maxlen=_KEPT)

    def start_exposure(self, detector: str, data: np.ndarray) -> Write:
        write = self._writer.start_exposure(detector, data)
        if detector == "camera":
            self._pictures.append((write.index, data))
        else:
            self._cubes.append(write)
        return write

    def exposure(self, detector: str, index: int) -> np.ndarray:
        if detector == "spad":
            stream = self.info.streams[detector]
            return decompress(self.spad_chunk(index), stream.shape, np.dtype(stream.dtype))
        recent = dict(self._pictures.copy())
        return recent[index] if index in recent else super().exposure(detector, index)

    def spad_chunk(self, index: int) -> np.ndarray:
        write = next((write for write in self._cubes.copy() if write.index == index), None)
        return write.future.result() if write else super().spad_chunk(index)

    def clear(self) -> None:
        """A daemon keeps its closed runs, which must not keep their images."""
        self._pictures.clear()
        self._cubes.clear()
