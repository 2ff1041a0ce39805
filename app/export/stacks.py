"""A run's frames by position, depth, time and channel, for the exports and the viewer alike."""

from bisect import insort
from typing import NamedTuple

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Frame

_NAMES_LISTED = 30


class Place(NamedTuple):
    """Each counted from 0. A tile of a grid is a position of its own."""

    position: int
    z: int
    time: int
    channel: int = 0


class _Step(NamedTuple):
    """The axes of a frame's step, and its ``turn`` among the frames that the plan takes there."""

    p: int
    g: int
    c: int
    z: int
    t: int
    turn: int


class Stacks:
    """Places each frame by its step in the plan and its turn in that step, so a lost frame moves no other.

    In a run without steps, a frame's number is its time point.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._steps: dict[int, _Step] = {}
        self._frames: dict[_Step, int] = {}
        self._firsts: dict[tuple[int, ...], int] = {}
        self._series: dict[tuple[int, ...], list[int]] = {}
        self._names: dict[tuple[str, int], str | None] = {}
        self._lengths, self._latest = _Step(1, 1, 1, 1, 1, 1), (0, 0)
        self.take_in()

    def take_in(self) -> None:
        """Add the frames that a growing run has gained."""
        frames = self._run.frames
        in_order = not self._steps or frames[len(self) - 1].index == next(reversed(self._steps))
        for frame in frames[len(self) :] if in_order else frames:  # a damaged record may have been mended
            if frame.index not in self._steps:
                self._add(frame)

    def __len__(self) -> int:
        return len(self._steps)

    def __contains__(self, index: int) -> bool:
        return index in self._steps

    @property
    def sizes(self) -> Place:
        n, (t, turn) = self._lengths, self._latest
        return Place(n.p * n.g, n.z, t * n.turn + turn + 1, n.c) if self._steps else Place(0, 0, 0, 0)

    @property
    def positions(self) -> list[str]:
        return [self.position_name(position) for position in range(self.sizes.position)]

    @property
    def channels(self) -> list[str]:
        return [self.channel_name(channel) for channel in range(self.sizes.channel)]

    def position_name(self, position: int) -> str:
        """Its name in the plan, or else its number. A tile adds its own number to that name."""
        p, tile = divmod(position, self._lengths.g)
        if not (name := self._names.get(("p", p))):
            return str(position)
        return f"{name} tile {tile}" if self._lengths.g > 1 else name

    def channel_name(self, channel: int) -> str:
        """Its name in the plan, or else its number; empty in a run without channels."""
        return self._names.get(("c", channel)) or (str(channel) if self._lengths.c > 1 else "")

    def position_title(self, position: int) -> str:
        name = self.position_name(position)
        return name if self._names.get(("p", position // self._lengths.g)) else f"Position {name}"

    def caption(self, index: int) -> str:
        """What tells a frame from others of its time, such as "control, GFP, z 2 (1.5 µm)"."""
        record, place, sizes = self._run[index].record, self.place_of(index), self.sizes
        z_um = record.stage_um[2]
        parts = (
            self.position_title(place.position) if record.position or sizes.position > 1 else "",
            record.channel or (f"channel {place.channel}" if sizes.channel > 1 else ""),
            f"z {place.z}" + ("" if z_um is None else f" ({round(z_um, 3):g} µm)") if sizes.z > 1 else "",
        )
        return ", ".join(filter(None, parts))

    def place_of(self, index: int) -> Place:
        step, n = self._steps[index], self._lengths
        return Place(step.p * n.g + step.g, step.z, step.t * n.turn + step.turn, step.c)

    def frame_at(self, place: Place) -> int | None:
        """None where a frame has not been taken, or is lost."""
        (p, g), (t, turn) = divmod(place.position, self._lengths.g), divmod(place.time, self._lengths.turn)
        return self._frames.get(_Step(p, g, place.channel, place.z, t, turn))

    def through(self, index: int) -> list[int]:
        """The frames at the same position, z and channel as this one, in order of time."""
        return self._series[self._steps[index][:4]]

    def _add(self, frame: Frame) -> None:
        p, g, c, z, t = axes = tuple(frame.step.get(axis, 0) for axis in "pgczt")
        turn = frame.index
        if frame.step:
            first = self._firsts[axes] = min(self._firsts.get(axes, frame.index), frame.index)
            turn += self._run.dropped_before(frame) - first
        step = _Step(p, g, c, z, t, turn)
        self._lengths = _Step(*(max(n, i + 1) for n, i in zip(self._lengths, step, strict=True)))
        self._latest = max(self._latest, (t, turn))
        self._names |= {("p", p): frame.position, ("c", c): frame.channel}
        insort(self._series.setdefault(step[:4], []), frame.index)
        self._steps[frame.index], self._frames[step] = step, frame.index


def number_of(wanted: int | str, names: list[str], axis: str) -> int:
    """The place along an axis that a name or a number stands for. Text is a name before it is a number."""
    if isinstance(wanted, str):
        spelt = wanted.strip()
        for same in (str, str.casefold):
            if len(found := [n for n, name in enumerate(names) if same(name) == same(spelt)]) > 1:
                raise FlimfuseError(f"Several have the name {spelt!r}. Give the {axis} by number: {found}.")
            if found:
                return found[0]
    if (text := str(wanted).strip()) in map(str, range(len(names))):
        return int(text)
    known = ", ".join(names[:_NAMES_LISTED]) + ", …" * (len(names) > _NAMES_LISTED)
    raise FlimfuseError(f"The run has no {axis} {wanted!r}. It has: {known or 'none'}.")
