"""A run's frames by stage position, z and time."""

from typing import NamedTuple

from flimfuse.storage.run.records import Frame

_AXES = "pgczt"  # position, tile, channel, depth and time point, as in a frame's step


class Place(NamedTuple):
    """Each counted from 0. A tile of a grid, or a channel, is a position of its own."""

    position: int
    z: int
    time: int


class Stacks:
    """Places each frame by its step in the plan and its turn in that step, so a lost frame moves no other."""

    def __init__(self, frames: list[Frame]) -> None:
        self._steps: dict[int, tuple[int, ...]] = {}
        self._frames: dict[tuple[int, ...], int] = {}
        self._series: dict[tuple[int, ...], list[int]] = {}
        self._lengths = [1] * (len(_AXES) + 1)
        self._latest = 0, 0
        self.take_in(frames)

    def take_in(self, frames: list[Frame]) -> None:
        """Add those of a growing run's frames that are new."""
        for frame in frames[len(self) :]:
            step = tuple(frame.step.get(axis, 0) for axis in _AXES)
            turn = frame.index - self._frames.get((*step, 0), frame.index) if frame.step else frame.index
            self._steps[frame.index], self._frames[*step, turn] = (*step, turn), frame.index
            self._series.setdefault(step[:-1], []).append(frame.index)
            self._lengths = [max(n, i + 1) for n, i in zip(self._lengths, (*step, turn), strict=True)]
            self._latest = max(self._latest, (step[-1], turn))

    def __len__(self) -> int:
        return len(self._steps)

    def __contains__(self, index: int) -> bool:
        return index in self._steps

    @property
    def sizes(self) -> Place:
        positions, tiles, channels, depth, _, turns = self._lengths
        times = self._latest[0] * turns + self._latest[1] + 1
        return Place(positions * tiles * channels, depth, times) if self._steps else Place(0, 0, 0)

    def place_of(self, index: int) -> Place:
        p, g, c, z, t, turn = self._steps[index]
        _, tiles, channels, _, _, turns = self._lengths
        return Place((p * tiles + g) * channels + c, z, t * turns + turn)

    def site_of(self, index: int) -> int:
        """The frame's stage position or tile, counted from 0, whatever its channel."""
        position, tile, *_ = self._steps[index]
        return position * self._lengths[1] + tile

    def frame_at(self, place: Place) -> int | None:
        """None where a frame has not been taken, or is lost."""
        _, tiles, channels, _, _, turns = self._lengths
        tile, channel = divmod(place.position, channels)
        return self._frames.get((*divmod(tile, tiles), channel, place.z, *divmod(place.time, turns)))

    def through(self, index: int) -> list[int]:
        """The frames at the same position and z as this one, in order of time."""
        return self._series[self._steps[index][: _AXES.index("t")]]
