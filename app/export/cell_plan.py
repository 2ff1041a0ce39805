"""Which frames cells are outlined in, and which frames each of those outlines serves."""

from bisect import bisect_right, insort
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_parallel
from flimfuse.export.stacks import Stacks, number_of
from flimfuse.processing.analysis.cells.size import SMALLEST_DIAMETER, cell_diameter
from flimfuse.storage.run.reader import Run, StoredFrame

_FRAMES_FOR_SIZE = 3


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


def chosen_channels(
    run: Run, stacks: Stacks, channel: int | str | None, nuclei: int | str | None
) -> tuple[int, int | None]:
    """The channel that is outlined and, if it shows nuclei, the one in which cells are grown around them.

    Cells are by default in the first channel that has lifetimes.
    """
    marker = None if nuclei is None else number_of(nuclei, stacks.channels, "channel")
    taken = {(frame.record.camera_only, channel_of(frame)) for frame in run}
    wanted = (
        [c for _, c in sorted(taken)] if channel is None else [number_of(channel, stacks.channels, "channel")]
    )
    if (cells := next((number for number in wanted if number != marker), None)) is None:
        raise FlimfuseError(f"Cells are grown in another channel than that of their nuclei, {nuclei}.")
    return (cells, None) if marker is None else (marker, cells)


def judged_diameter(frames: list[StoredFrame]) -> float:
    """Of the cells in some frames from the first to the last, in pixels."""
    spread = np.unique(np.linspace(0, len(frames) - 1, _FRAMES_FOR_SIZE).astype(int))
    if not (sizes := [d for d in in_parallel(lambda n: cell_diameter(frames[n].intensity), spread) if d]):
        raise FlimfuseError("No cells stand out in the pictures. Give their diameter, a channel or labels.")
    return sorted(sizes)[(len(sizes) - 1) // 2]


def check_diameter(diameter: float | None) -> None:
    if diameter is not None and not SMALLEST_DIAMETER <= diameter < np.inf:
        raise FlimfuseError(f"A cell's diameter is at least {SMALLEST_DIAMETER:g} pixels, not {diameter:g}.")
