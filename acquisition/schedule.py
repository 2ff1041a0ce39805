"""In what order a run's frames are measured and reconstructed, for the daemon and for ``process`` alike.

A result needs the measurements of its window and its anchor's memory, and each measurement its key frame's.
All are functions of the raw data, so they are only cached: one that was let go is made again, and the order
changes no result.
"""

from collections import OrderedDict
from dataclasses import dataclass, field

import psutil
from cachetools import LRUCache

from flimfuse.acquisition.fresh import FreshFrames
from flimfuse.acquisition.streams import FrameLink, FrameStream, Streams
from flimfuse.core.job import ArrayGroups, Arrays, Measurement
from flimfuse.core.stream import Reach
from flimfuse.storage.run.records import Frame

_MEASUREMENT_BYTES = min(psutil.virtual_memory().total // 8, 2**31)  # they pile up only for a backlog
_MEMORY_BYTES = 2**26
_SPARE_MEASUREMENTS = 8  # kept beyond a window's, however large, or each frame would measure its window again
_FOLLOWERS = 4  # about so many frames wait for each result that is an anchor's
_SPARE_TARGETS = 2  # begun beyond those that keep the workers busy; more would only delay the newest


@dataclass(frozen=True, eq=False)
class Task:
    """To measure a frame with a key frame's ``memory`` or, given its ``window``, to ``reconstruct`` it.

    The memory is then its anchor's, if that has any, whose window held these ``earlier`` frames too.
    """

    link: FrameLink
    reconstruct: bool
    memory: ArrayGroups = field(default_factory=dict)
    window: dict[int, Measurement] = field(default_factory=dict)
    earlier: tuple[int, ...] = ()


@dataclass
class _Target:
    """What has come in for a frame's result. It is ``fresh`` if it goes before the backlog."""

    fresh: bool
    measurements: dict[FrameLink, Measurement] = field(default_factory=dict)
    memory: ArrayGroups | None = None


class Schedule:
    """A live one follows the newest frames, for the display, and fills in from the oldest behind them.

    ``reach`` is None for a run with nothing to measure. If ``anchored``, results wait for their anchors'.
    """

    def __init__(self, reach: Reach | None, live: bool, anchored: bool = False) -> None:
        self._anchored = anchored
        self._measures, self._reach, self._live = reach is not None, reach or Reach(0, 0), live
        self._streams = Streams()
        self._waiting: OrderedDict[FrameLink, None] = OrderedDict()
        self._unready: dict[FrameStream, list[FrameLink]] = {}
        self._targets: dict[FrameLink, _Target] = {}
        self._running: set[tuple[FrameLink, bool]] = set()
        self._fresh = FreshFrames(self._reach, anchored)
        most = _MEASUREMENT_BYTES // (sum(self._reach) + _SPARE_MEASUREMENTS)
        self._measurements: LRUCache[FrameLink, Measurement] = LRUCache(
            _MEASUREMENT_BYTES, lambda made: min(_size(made.arrays), most)
        )
        self._memories: LRUCache[FrameLink, ArrayGroups] = LRUCache(_MEMORY_BYTES, _memory_size)
        self._anchors: LRUCache[FrameLink, ArrayGroups] = LRUCache(_MEMORY_BYTES, _memory_size)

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
        if task := self._running_up():
            return task
        for fresh in (True, False):
            for link in [link for link, target in self._targets.items() if target.fresh == fresh]:
                if task := self._task_for(link):
                    return task
            most = (len(self._running) + _SPARE_TARGETS) * (_FOLLOWERS if self._anchored else 1)
            while sum(target.fresh >= fresh for target in self._targets.values()) < most:
                if not (chosen := self._following() if fresh else self._oldest()):
                    break
                if task := self._begin(chosen, fresh):
                    return task
        return None

    def measured(self, link: FrameLink, measurement: Measurement) -> None:
        self._running.discard((link, False))
        if link.is_key:
            self._memories[link] = measurement.memory
        if link.place in link.stream.links:
            self._measurements[link] = measurement
        for wanted, target in self._targets.items():
            if wanted.stream is link.stream:
                target.measurements[link] = measurement

    def put_back(self, task: Task) -> None:
        """It will be handed out again."""
        self._running.discard((task.link, task.reconstruct))

    def close(self, task: Task, memory: ArrayGroups | None = None) -> None:
        """A result is made, with this ``memory``, or a task given up. The others then do without it."""
        task.link.lost |= not task.reconstruct
        if task.link.leads and self._anchored:
            self._anchors[task.link] = memory or {}
            for link, target in self._targets.items():
                target.memory = memory or {} if link.anchor is task.link else target.memory
        self.put_back(task)
        self.settle(task.link)

    def settle(self, link: FrameLink) -> None:
        """The frame wants no result any more."""
        link.settled = True
        self._waiting.pop(link, None)
        self._targets.pop(link, None)
        self._release(link.stream)

    def forget_measurements(self) -> None:
        """To leave their memory to a newer run."""
        self._measurements.clear()

    def _begin(self, link: FrameLink, fresh: bool) -> Task | None:
        self._waiting.pop(link, None)
        self._targets.setdefault(link, _Target(fresh)).fresh |= fresh
        return self._task_for(link)

    def _oldest(self) -> FrameLink | None:
        """The backlog's next frame."""
        leaping = self._reach.back and self._fresh.leap in self._targets
        return None if leaping else next(iter(self._waiting), None)

    def _following(self) -> FrameLink | None:
        """The next of the fresh frames that the backlog has not reached."""
        return next((link for link in iter(self._fresh.next, None) if link in self._waiting), None)

    def _running_up(self) -> Task | None:
        """The measuring of a frame that the fresh ones will pool."""
        frames = self._fresh.run_up
        while frames:
            link = frames[0]
            if not (
                link.settled or link.lost or link in self._measurements or (link, False) in self._running
            ):
                return self._measuring(link)
            frames.popleft()
        return None

    def _admit(self, stream: FrameStream) -> None:
        """Queue the frames whose later neighbours are all there."""
        unready = self._unready.pop(stream, [])
        count = len(unready) if stream.ended else max(len(unready) - self._reach.ahead, 0)
        ready = [link for link in unready[:count] if not link.settled]
        self._waiting |= dict.fromkeys(ready)
        for link in ready if self._live else ():
            self._fresh.add(link)
        if unready[count:]:
            self._unready[stream] = unready[count:]
        self._release(stream)

    def _release(self, stream: FrameStream) -> None:
        for link in stream.release(self._reach):
            self._measurements.pop(link, None)
            self._anchors.pop(link, None)

    def _task_for(self, link: FrameLink) -> Task | None:
        if (link, True) in self._running:
            return None
        target, measures = self._targets[link], self._measures and not link.frame.camera_only
        window, gathered = link.window(self._reach) if measures else [], target.measurements
        anchor = link.anchor if self._anchored and link.anchor in window else None
        if anchor and target.memory is None:
            target.memory = self._anchors.get(anchor)
            if target.memory is None and (task := self._begin(anchor, target.fresh)):
                return task
        for each in window:
            if each not in gathered and each in self._measurements:
                gathered[each] = self._measurements[each]
        if missing := [each for each in window if each not in gathered]:
            idle = next((each for each in missing if (each, False) not in self._running), None)
            return self._measuring(idle) if idle else None
        if anchor and target.memory is None:
            return None
        self._running.add((link, True))
        measurements = {each.frame.index: gathered[each] for each in window}
        if not (anchor and target.memory):
            return Task(link, True, window=measurements)
        earlier = [each.frame.index for each in anchor.window(self._reach) if each.place < window[0].place]
        return Task(link, True, target.memory, measurements, tuple(earlier))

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


def _memory_size(memory: ArrayGroups) -> int:
    return min(sum(map(_size, memory.values())) + 1000, _MEMORY_BYTES)
