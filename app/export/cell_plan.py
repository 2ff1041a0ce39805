"""Which frames cells are outlined in, and which frames each of those outlines serves."""

from bisect import bisect_right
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


def sightings(frames: list[StoredFrame], stacks: Stacks, channel: str) -> list[Sighting]:
    """Those of the ``channel``. Another channel's frame takes the outlines of its own time
    point and z, or else of the last before it at the nearest z.
    """
    found = []
    marked = defaultdict[int, dict[int, list[Sighting]]](lambda: defaultdict(list))
    for frame in frames:
        if channel_name(frame) == channel:
            site, z = stacks.place_of(frame.record.index).position, stacks.place_of(frame.record.index).z
            found.append(Sighting(frame, (site, z)))
            marked[site][z].append(found[-1])
    for frame in frames:
        place = stacks.place_of(frame.record.index)
        if depths := marked[stacks.place_of(frame.record.index).position]:
            series = depths[min(depths, key=lambda z: abs(z - place.z))]
            after = bisect_right(series, place.time, key=lambda s: stacks.place_of(s.frame.record.index).time)
            series[max(after - 1, 0)].served.append(frame)
    return found


def known_channel(frames: list[StoredFrame], wanted: str | None, besides: str | None = None) -> str:
    """The one that is wanted, or else the first."""
    names = list(dict.fromkeys(map(channel_name, frames)))
    if wanted is not None and wanted not in names:
        raise FlimfuseError(f"The run has no channel {wanted!r}. It has: {', '.join(names) or 'none'}.")
    if not (others := [name for name in names if name != besides and wanted in (None, name)]):
        raise FlimfuseError(f"Cells are grown in another channel than that of their nuclei, {besides}.")
    return others[0]


def channel_name(frame: StoredFrame) -> str:
    """Its name in the plan, or else its number; empty in a run without channels."""
    return frame.channel or str(frame.record.step.get("c", ""))


def position_name(frame: StoredFrame) -> str:
    """Its name in the plan, or else its number, with that of its tile in a grid."""
    step = frame.record.step
    return (frame.position or str(step.get("p", 0))) + (f" tile {step['g']}" if "g" in step else "")
