"""The last few exposures, kept in memory on their way to disk so that a live job need not read them back."""

import math

import numpy as np

from flimfuse.core.codec.chunks import decompress
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.raw_writer import Write
from flimfuse.storage.run.records import Frame
from flimfuse.storage.run.writer import RunWriter

_MOST_KEPT = 56  # at full rate, more than the schedule lags by before it leaps ahead
_KEPT_BYTES = 2**29  # of each detector's, uncompressed


class RecentExposures(RunFolder):
    """A reader of the run that ``writer`` records. Of a cube it keeps the chunk, which is what is sent."""

    def __init__(self, writer: RunWriter) -> None:
        super().__init__(writer.path)
        self._writer = writer
        self.loaded, self.calibration_sets = writer.folder.loaded, writer.folder.calibration_sets
        self._pictures: dict[int, np.ndarray] = {}
        self._cubes: dict[int, Write] = {}

    def start_exposure(self, detector: str, data: np.ndarray) -> Write:
        write = self._writer.start_exposure(detector, data)
        oldest = write.index - min(math.ceil(_KEPT_BYTES / data.nbytes), _MOST_KEPT)
        if detector == "camera":
            self._pictures[write.index] = data
            self._pictures.pop(oldest, None)
        else:
            self._cubes[write.index] = write
            self._cubes.pop(oldest, None)
        return write

    def exposure(self, detector: str, index: int) -> np.ndarray:
        if detector == "spad":
            stream = self.info.streams[detector]
            return decompress(self.spad_chunk(index), stream.shape, np.dtype(stream.dtype))
        picture = self._pictures.get(index)
        return super().exposure(detector, index) if picture is None else picture

    def spad_chunk(self, index: int) -> np.ndarray:
        write = self._cubes.get(index)
        return write.future.result() if write else super().spad_chunk(index)

    def forget(self, frame: Frame) -> None:
        """As soon as it is done with, so that the next exposures get memory that is still in the cache."""
        for shot in frame.shots:
            for detector, indices in shot.exposures.items():
                for index in indices:
                    (self._pictures if detector == "camera" else self._cubes).pop(index, None)

    def clear(self) -> None:
        """A daemon keeps its closed runs, which must not keep their images."""
        self._pictures.clear()
        self._cubes.clear()
