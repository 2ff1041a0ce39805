"""Which other frames a frame depends on. It follows from the frame table alone, never from timing.

A stream is an unbroken run of frames at one position, depth and channel. Photons are pooled only within one.
Key frames form a chain through each channel, along which the fit's background and response are learnt.
In a fast stream every few frames have an anchor, whose pooled fit they can be drawn from.
"""

import math
from dataclasses import dataclass, field

from flimfuse.core.stream import Reach
from flimfuse.storage.run.records import Frame

_OUTAGE = 5.0  # a gap of so many times the one before it ends a stream; a few dropped frames do not
_FIRST_KEYS_PER_S = 10  # in the first second, while the memory is still thin; later there is one a second
_ANCHOR_S, _MOST_FOLLOWERS = 0.12, 7  # an anchor serves for no longer than this, and no more frames
_KEY_LEAD = 4  # frames between a key frame and the first that uses it, so that it is done in time


@dataclass(eq=False)
class FrameStream:
    """The ``links`` that can still be needed, by place. Once it has ``ended``, no more will join it."""

    first: int
    links: dict[int, "FrameLink"] = field(default_factory=dict)
    length: int = 0
    settled: int = 0
    ended: bool = False

    def release(self, reach: Reach) -> list["FrameLink"]:
        """Give up the frames that lie beyond the reach of every unsettled one."""
        while self.settled < self.length and self.links[self.settled].settled:
            self.settled += 1
        over = self.ended and self.settled == self.length
        back = reach.back + _MOST_FOLLOWERS + 2  # an anchor's window, the flow and `_breaks` look further
        needed = self.length if over else self.settled - back
        return [self.links.pop(place) for place in range(self.length - len(self.links), needed)]


@dataclass(eq=False, slots=True)
class FrameLink:
    """A frame, at ``place`` in its ``stream``. It is measured with the memory of ``key``.

    It is ``settled`` once it wants no result, and ``lost`` if it cannot be measured. In a fast stream it
    either follows an ``anchor``, or ``leads`` the next few frames as theirs.
    """

    frame: Frame
    stream: FrameStream
    place: int
    key: "FrameLink | None" = None
    is_key: bool = True
    settled: bool = False
    lost: bool = False
    leads: bool = False
    anchor: "FrameLink | None" = None

    @property
    def previous(self) -> "FrameLink | None":
        return self.stream.links.get(self.place - 1)

    @property
    def takes_a_glance(self) -> bool:
        """Whether its drift is only checked for a knock, since its anchor's is measured."""
        return self.anchor is not None and not self.is_key

    @property
    def usable_key(self) -> "FrameLink | None":
        """Its key frame or, if that is lost, the last one before it that is not."""
        key = self.key
        while key and key.lost:
            key = key.key
        return key

    def window(self, reach: Reach) -> list["FrameLink"]:
        """The frames whose photons it can pool, with itself. No flow leads across a lost one."""
        links, first, last = self.stream.links, self.place, self.place
        while first > max(self.place - reach.back, 0) and not links[first - 1].lost:
            first -= 1
        while last < min(self.place + reach.ahead, self.stream.length - 1) and not links[last + 1].lost:
            last += 1
        return [links[place] for place in range(first, last + 1)]


class Streams:
    """Takes a run's frames in order."""

    def __init__(self) -> None:
        self.open: dict[tuple, FrameStream] = {}
        self._keys: dict[int | None, tuple[FrameLink, FrameLink]] = {}

    def at(self, frame: Frame) -> FrameStream | None:
        """The latest stream at this frame's position, depth and channel."""
        return self.open.get(_where(frame))

    def add(self, frame: Frame) -> FrameLink:
        stream = self.at(frame)
        if stream is None or _breaks(stream, frame):
            if stream:
                stream.ended = True
            stream = self.open[_where(frame)] = FrameStream(frame.index)
        link = stream.links[stream.length] = FrameLink(frame, stream, stream.length)
        stream.length += 1
        self._chain(link)
        _tie(link)
        return link

    def _chain(self, link: FrameLink) -> None:
        channel = link.frame.step.get("c")
        if channel not in self._keys:
            self._keys[channel] = link, link
            return
        older, latest = self._keys[channel]
        link.is_key = _period(link.frame.time_s) > _period(latest.frame.time_s)
        link.key = latest if link.is_key or link.frame.index >= latest.frame.index + _KEY_LEAD else older
        if link.is_key:
            self._keys[channel] = latest, link


def _tie(link: FrameLink) -> None:
    if before := link.previous:
        anchor, time_s = before.anchor or before, link.frame.time_s
        near = time_s - anchor.frame.time_s < _ANCHOR_S and link.place - anchor.place <= _MOST_FOLLOWERS
        link.anchor = anchor if anchor.leads and near else None
        link.leads = link.anchor is None and time_s - before.frame.time_s < _ANCHOR_S


def _where(frame: Frame) -> tuple:
    return frame.registration, *(item for item in sorted(frame.step.items()) if item[0] != "t")


def _breaks(stream: FrameStream, frame: Frame) -> bool:
    last, earlier = stream.links[stream.length - 1].frame, stream.links.get(stream.length - 2)
    usual_s = last.time_s - earlier.frame.time_s if earlier else math.inf
    return frame.pauses != last.pauses or frame.time_s - last.time_s > _OUTAGE * usual_s


def _period(time_s: float) -> float:
    """The first frame of each period is a key frame."""
    return math.floor(time_s) if time_s >= 1 else math.floor(time_s * _FIRST_KEYS_PER_S) / _FIRST_KEYS_PER_S
