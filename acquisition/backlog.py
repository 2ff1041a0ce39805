"""The frames that wait for a worker, and the priors that they wait for."""

from collections import Counter, OrderedDict

from flimfuse.core.job import ArrayGroups
from flimfuse.core.priors import key_frame
from flimfuse.storage.run.records import Frame


class Backlog:
    """Gives the newest frame first, so the display stays live and the rest fills in behind it."""

    def __init__(self, spacing: int | None) -> None:
        self._spacing = spacing
        self._waiting: OrderedDict[int, Frame] = OrderedDict()
        self._priors: dict[int, ArrayGroups] = {}
        self._served: Counter[int] = Counter()

    def add(self, frame: Frame) -> None:
        self._waiting[frame.index] = frame

    def clear(self) -> None:
        self._waiting.clear()

    def take(self) -> Frame | None:
        """The newest frame that can be done now. Ahead of it go its key frame, and the key frame to come."""
        for index in reversed(self._waiting):
            key = key_frame(index, self._spacing)
            for first in (key, self._spacing and index - index % self._spacing):
                if first is not None and first in self._waiting:
                    return self._waiting.pop(first)
            if key is None or key in self._priors:
                return self._waiting.pop(index)
        return None

    def prior(self, frame: Frame) -> ArrayGroups:
        key = key_frame(frame.index, self._spacing)
        return {} if key is None else self._priors[key]

    def settle(self, frame: Frame, learnt: ArrayGroups) -> int | None:
        """Note that a frame is done with, and return the key frame whose prior it had, if any.

        A key frame's prior is kept until all its users are done.
        """
        if self._spacing and frame.index % self._spacing == 0:
            self._priors[frame.index] = learnt
        if self._spacing is None or (key := key_frame(frame.index, self._spacing)) is None:
            return None
        used = key if self._priors[key] else None
        self._served[key] += 1
        if self._served[key] == self._spacing - 1:
            del self._priors[key], self._served[key]
        return used
