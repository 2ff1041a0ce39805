"""Which frames cells are outlined in, and which frames each of those outlines serves."""

from bisect import bisect_right, insort
from collections import defaultdict
from dataclasses import dataclass, field

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.stacks import Stacks
from flimfuse.storage.run.reader import StoredFrame


@dataclass(frozen=True)
class Sighting:
    """A frame to outline. ``series`` is its position and z; ``served`` are all channels' frames."""

    frame: StoredFrame
    series: tuple[int, int]
    served: list[StoredFrame] = field(default_factory=list)

    @classmethod
    def of(cls, frame: StoredFrame, stacks: Stacks) -> "Sighting":
        place = stacks.place_of(frame.record.index)
        return cls(frame, (place.position, place.z))


class Outlined:
    """The frames that have outlines. Any frame takes those of its own time point and z, or else of the last
    time point before it at the nearest z.
    """

    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        self._frames = defaultdict[int, dict[int, list[int]]](lambda: defaultdict(list))

    def add(self, sighting: Sighting) -> None:
        position, z = sighting.series
        insort(self._frames[position][z], sighting.frame.record.index)

    def serving(self, index: int) -> int | None:
        """The frame whose outlines this one takes. None if its position has none."""
        place = self._stacks.place_of(index)
        if not (depths := self._frames[place.position]):
            return None
        series = depths[min(depths, key=lambda z: abs(z - place.z))]
        after = bisect_right(series, place.time, key=lambda other: self._stacks.place_of(other).time)
        return series[max(after - 1, 0)]


def sightings(frames: list[StoredFrame], stacks: Stacks, channel: int) -> list[Sighting]:
    """Those of the ``channel``, in the order taken."""
    outlined = Outlined(stacks)
    found = {f.record.index: Sighting.of(f, stacks) for f in frames if channel_of(f) == channel}
    if not found:
        raise FlimfuseError(f"The channel {stacks.channel_name(channel)} has no results yet.")
    for sighting in found.values():
        outlined.add(sighting)
    for frame in frames:
        if (index := outlined.serving(frame.record.index)) is not None:
            found[index].served.append(frame)
    return list(found.values())


def channel_of(frame: StoredFrame) -> int:
    return frame.record.step.get("c", 0)
