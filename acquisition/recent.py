"""The last few exposures, kept in memory on their way to disk so that a live job need not read them back."""

import numpy as np

from flimfuse.core.cube import narrowed
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.raw_writer import Write
from flimfuse.storage.run.records import Frame
from flimfuse.storage.run.writer import RunWriter

_MOST_KEPT = 16  # half a second at full rate; fresh memory for more costs as much as reading them back
_KEPT_BYTES = 2**29  # of each detector's


class RecentExposures(RunFolder):
    """A reader of the run that ``writer`` records. A cube is narrowed once, for the disk and the wire."""

    def __init__(self, writer: RunWriter) -> None:
        super().__init__(writer.path)
        self._writer = writer
        self.loaded, self.calibration_sets = writer.folder.loaded, writer.folder.calibration_sets
        self._kept: dict[str, dict[int, np.ndarray]] = {name: {} for name in self.info.streams}

    def start_exposure(self, detector: str, data: np.ndarray) -> Write:
        stream = self.info.streams[detector]
        if detector == "spad" and data.dtype.kind == "u" and data.dtype == stream.dtype and data.size:
            data = narrowed(data)
        write, kept = self._writer.start_exposure(detector, data), self._kept[detector]
        kept[write.index] = data
        for index in [*kept][: -min(_KEPT_BYTES // data.nbytes + 1, _MOST_KEPT)]:
            kept.pop(index, None)
        return write

    def exposure(self, detector: str, index: int, narrow: bool = False) -> np.ndarray:
        data = self._kept[detector].get(index)
        return super().exposure(detector, index, narrow) if data is None else data

    def forget(self, frame: Frame) -> None:
        """As soon as it is done with, so that the next exposures get memory that is still in the cache."""
        for detector, indices in (item for shot in frame.shots for item in shot.exposures.items()):
            for index in indices:
                self._kept[detector].pop(index, None)

    def clear(self) -> None:
        """A daemon keeps its closed runs, which must not keep their images."""
        for kept in self._kept.values():
            kept.clear()
