"""In what order a run's frames are measured and reconstructed, for the daemon and for ``process`` alike.

A result needs the measurements of its window, and each of those needs its key frame's memory. Both are
functions of the raw data, so they are only cached: one that was let go is made again, and the order changes
no result.
"""

from collections import OrderedDict, deque
from dataclasses import dataclass, field

from cachetools import LRUCache

from flimfuse.acquisition.streams import FrameLink, FrameStream, Streams
from flimfuse.core.job import ArrayGroups, Arrays, Measurement
from flimfuse.core.stream import Reach
from flimfuse.storage.run.records import Frame

_MEASUREMENT_BYTES, _MEMORY_BYTES = 2**28, 2**25
_SPARE_MEASUREMENTS = 8  # kept beyond a window's, however large, or each frame would measure its window again
_MOST_LAG_S = 3.0  # a leap takes a slow machine about a second, which must stay a small share of its time
_FEW, _LONGEST_STRIDE = 2, 2  # frames that may wait, as after a key frame; and of which one gets its result
_CATCHING_UP_S = 1.2  # a leap leaves no more lag than this to workers that can measure at the frame rate
_SPARE_TARGETS = 2  # begun beyond those that keep the workers busy; more would only delay the newest


@dataclass(frozen=True, eq=False)
class Task:
    """To measure a frame with a key frame's ``memory`` or, given its ``window``, to ``reconstruct`` it."""

    link: FrameLink
    reconstruct: bool
    memory: ArrayGroups = field(default_factory=dict)
    window: dict[int, Measurement] = field(default_factory=dict)


class Schedule:
    """A live one follows the newest frames, for the display, and fills in from the oldest behind them.

    A result needs its whole window measured, but no earlier result. So workers that fall behind still measure
    every frame, and leave some results to the backlog. If they fall behind even so, they go on in order, and
    leap to the newest frame once they lag by ``_MOST_LAG_S``.

    ``reach`` is None for a run with nothing to measure.
    """

    def __init__(self, reach: Reach | None, live: bool) -> None:
        self._measures, self._reach, self._live = reach is not None, reach or Reach(0, 0), live
        self._streams = Streams()
        self._waiting: OrderedDict[FrameLink, None] = OrderedDict()
        self._unready: dict[FrameStream, list[FrameLink]] = {}
        self._targets: dict[FrameLink, dict[FrameLink, Measurement]] = {}
        self._running: set[tuple[FrameLink, bool]] = set()
        self._fresh: deque[FrameLink] = deque()  # those waiting that came after the newest one begun
        self._shown: set[FrameLink] = set()  # the targets that were fresh, and go before the backlog
        self._leap: FrameLink | None = None  # the backlog waits for the result of the last one leapt to
        most = _MEASUREMENT_BYTES // (sum(self._reach) + _SPARE_MEASUREMENTS)
        self._measurements: LRUCache[FrameLink, Measurement] = LRUCache(
            _MEASUREMENT_BYTES, lambda made: min(_size(made.arrays), most)
        )
        self._memories: LRUCache[FrameLink, ArrayGroups] = LRUCache(
            _MEMORY_BYTES, lambda memory: min(sum(map(_size, memory.values())) + 1000, _MEMORY_BYTES)
        )

    def add(self, frame: Frame, wanted: bool = True) -> FrameLink:
        """The run's next frame. One whose result is not ``wanted`` can still serve its neighbours."""
        before, link = self._streams.at(frame), self._streams.add(frame)
        link.settled = not wanted
        self._unready.setdefault(link.stream, []).append(link)
        for stream in filter(None, (before, link.stream)):
            self._admit(stream)
        return link

    def end(self) -> None:
        """No more frames will come, so the last ones stop waiting for them."""
        while self._streams.open:
            _, stream = self._streams.open.popitem()
            stream.ended = True
            self._admit(stream)
        if not self._live:  # one stream after another, so that each frame is measured once
            self._waiting = OrderedDict.fromkeys(sorted(self._waiting, key=lambda link: link.stream.first))

    def take(self) -> Task | None:
        """Work that can start now. It is answered with ``measured``, ``close`` or ``put_back``."""
        for target in self._targets:
            if target in self._shown and (task := self._task_for(target)):
                return task
        while len(self._shown) < len(self._running) + _SPARE_TARGETS and (target := self._following()):
            self._shown.add(target)
            if task := self._begin(target):
                return task
        for target in self._targets:
            if target not in self._shown and (task := self._task_for(target)):
                return task
        while self._waiting and len(self._targets) < len(self._running) + _SPARE_TARGETS:
            if self._reach.back and self._leap in self._targets:
                break
            if task := self._begin(next(iter(self._waiting))):
                return task
        return None

    def measured(self, link: FrameLink, measurement: Measurement) -> None:
        self._running.discard((link, False))
        if link.is_key:
            self._memories[link] = measurement.memory
        if link.place in link.stream.links:
            self._measurements[link] = measurement
        for target, gathered in self._targets.items():
            if target.stream is link.stream:
                gathered[link] = measurement

    def put_back(self, task: Task) -> None:
        """It will be handed out again."""
        self._running.discard((task.link, task.reconstruct))

    def close(self, task: Task) -> None:
        """A result is made, or a task given up. The others do without a frame that cannot be measured."""
        task.link.lost |= not task.reconstruct
        self.put_back(task)
        self.settle(task.link)

    def settle(self, link: FrameLink) -> None:
        """The frame wants no result any more."""
        link.settled = True
        self._waiting.pop(link, None)
        self._targets.pop(link, None)
        self._shown.discard(link)
        self._release(link.stream)

    def _begin(self, target: FrameLink) -> Task | None:
        del self._waiting[target]
        self._targets[target] = {}
        return self._task_for(target)

    def _following(self) -> FrameLink | None:
        """The next of the fresh frames. It is the last at the outset, or if a leap costs no window."""
        while self._fresh:
            lag_s = self._fresh[-1].frame.time_s - self._fresh[0].frame.time_s
            if lag_s > _MOST_LAG_S or not (self._leap and self._reach.back):
                self._leap = self._fresh[-1]
                self._fresh = deque([self._leap])
            elif lag_s <= _CATCHING_UP_S:
                for _ in range(min(len(self._fresh) - _FEW, _LONGEST_STRIDE - 1)):
                    self._fresh.popleft()
            if (link := self._fresh.popleft()) in self._waiting:
                return link
        return None

    def _admit(self, stream: FrameStream) -> None:
        """Queue the frames whose later neighbours are all there."""
        unready = self._unready.pop(stream, [])
        count = len(unready) if stream.ended else max(len(unready) - self._reach.ahead, 0)
        ready = [link for link in unready[:count] if not link.settled]
        self._waiting |= dict.fromkeys(ready)
        self._fresh += ready if self._live else ()
        if unready[count:]:
            self._unready[stream] = unready[count:]
        self._release(stream)

    def _release(self, stream: FrameStream) -> None:
        for link in stream.release(self._reach):
            self._measurements.pop(link, None)

    def _task_for(self, target: FrameLink) -> Task | None:
        if (target, True) in self._running:
            return None
        measures = self._measures and not target.frame.camera_only
        window, gathered = target.window(self._reach) if measures else [], self._targets[target]
        for link in window:
            if link not in gathered and link in self._measurements:
                gathered[link] = self._measurements[link]
        if missing := [link for link in window if link not in gathered]:
            idle = next((link for link in missing if (link, False) not in self._running), None)
            return self._measuring(idle) if idle else None
        self._running.add((target, True))
        return Task(target, True, window={link.frame.index: gathered[link] for link in window})

    def _measuring(self, link: FrameLink) -> Task | None:
        """The task of measuring this frame or, if it has to wait for a key frame, that one."""
        while (key := link.usable_key) and key not in self._memories:
            link = key
        if (link, False) in self._running:
            return None
        self._running.add((link, False))
        return Task(link, False, memory=self._memories[key] if key else {})


def _size(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())
