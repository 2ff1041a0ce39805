"""Which of a live run's newest frames get their results first, when the workers cannot do them all.

A result needs its whole window measured, but no earlier result. So workers that fall a little behind still
measure every frame, and leave some results to the backlog. Further behind, frames have left the memory and
cost more, so the workers leap to the newest. In a fast stream they measure on from there until a window is
full, which reads nothing back. In a slow one they go back for the window.
"""

from collections import deque
from itertools import islice

from flimfuse.acquisition.streams import FrameLink
from flimfuse.core.stream import Reach
from flimfuse.storage.run.records import Frame

_FEW = 2  # frames that may wait, as after a key frame
_LONGEST_STRIDE = 4  # of so many frames, or anchors with their followers, at least one goes first
_SLIGHT_LAG_S = 0.7  # about as long as exposures stay in memory
_MOST_LAG_S = 3.0  # a leap takes a slow machine about a second, which must stay a small share of its time
_BETWEEN_RUN_UPS_S = 4.0  # for the same reason


class FreshFrames:
    """The frames in ``run_up`` are only to be measured. The backlog waits for the result of ``leap``."""

    def __init__(self, reach: Reach, anchored: bool) -> None:
        self._reach, self._anchored = reach, anchored
        self.leap: FrameLink | None = None
        self.run_up: deque[FrameLink] = deque()
        self._waiting: deque[FrameLink] = deque()
        self._began: Frame | None = None  # the last run-up
        self._running_up = False

    def add(self, link: FrameLink) -> None:
        too_soon = self._began and link.window(self._reach)[0].frame.index < self._began.index
        (self.run_up if too_soon else self._waiting).append(link)

    def next(self) -> FrameLink | None:
        """The frame to begin now, if any. It is the newest at the outset, or if a leap costs no window."""
        if not self._waiting:
            return None
        newest, landed, self._running_up = self._waiting[-1], self._running_up, False
        lag_s, fast = newest.frame.time_s - self._waiting[0].frame.time_s, self._fills_soon(newest)
        rested = not self._began or newest.frame.time_s > self._began.time_s + _BETWEEN_RUN_UPS_S
        behind = not landed and lag_s > (_SLIGHT_LAG_S if fast and rested else _MOST_LAG_S)
        if behind and fast and self.leap:
            self.run_up.extend([*self._waiting][-_LONGEST_STRIDE:])  # as far back as an anchor may lie
            self._waiting.clear()
            self._began, self._running_up = newest.frame, True
            return None
        if behind or not (self.leap and self._reach.back):
            self.leap, self._waiting = newest, deque([newest])
        elif lag_s <= _SLIGHT_LAG_S:
            for _ in range(self._left_to_the_backlog()):
                self._waiting.popleft()
        return self._waiting.popleft()

    def _left_to_the_backlog(self) -> int:
        """How many to pass over. Followers stay with their anchor, or it would be fitted twice."""
        places = (n for n, link in enumerate(self._waiting) if not (self._anchored and link.anchor))
        reached = [n for n in islice(places, _LONGEST_STRIDE) if n <= len(self._waiting) - _FEW]
        return reached[-1] if reached and not reached[0] else 0

    def _fills_soon(self, link: FrameLink) -> bool:
        """Whether the frames that are yet to come will soon make a window."""
        if link.stream.ended or self._reach.ahead or not (self._reach.back and link.previous):
            return False
        return self._reach.back * (link.frame.time_s - link.previous.frame.time_s) < _MOST_LAG_S
