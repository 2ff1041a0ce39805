"""The last few exposures, kept in memory on their way to disk so that a live job need not read them back."""

from collections import deque

import numpy as np

from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.raw_writer import Write
from flimfuse.storage.run.writer import RunWriter

_KEPT = 7  # those being written, and the few that wait for a worker when it keeps up


class RecentExposures(RunFolder):
    """A reader of the run that ``writer`` records."""

    def __init__(self, writer: RunWriter) -> None:
        super().__init__(writer.path)
        self._writer = writer
        self.loaded, self.calibration_sets = writer.folder.loaded, writer.folder.calibration_sets
        self._kept = {name: deque[tuple[int, np.ndarray]](maxlen=_KEPT) for name in self.info.streams}

    def start_exposure(self, detector: str, data: np.ndarray) -> Write:
        write = self._writer.start_exposure(detector, data)
        self._kept[detector].append((write.index, data))
        return write

    def exposure(self, detector: str, index: int) -> np.ndarray:
        recent = dict(self._kept[detector].copy())
        return recent[index] if index in recent else super().exposure(detector, index)

    def clear(self) -> None:
        """A daemon keeps its closed runs, which must not keep their images."""
        for kept in self._kept.values():
            kept.clear()
