"""A run's frames by stage position, z and time."""

from typing import NamedTuple

from flimfuse.storage.run.records import Frame


class Place(NamedTuple):
    """Each counted from 0. A tile of a grid is a position of its own."""

    position: int
    z: int
    time: int


class Stacks:
    """``series`` lists the frames at each (position, z) in order of time, and ``places`` the reverse."""

    def __init__(self, frames: list[Frame]) -> None:
        self.series: dict[tuple[int, int], list[int]] = {}
        self.places: list[Place] = []
        self._positions: dict[tuple[int, int], int] = {}
        self.take_in(frames)

    def take_in(self, frames: list[Frame]) -> None:
        """Add those of a growing run's frames that are new."""
        for frame in frames[len(self.places) :]:
            tile = frame.step.get("p", 0), frame.step.get("g", 0)
            key = self._positions.setdefault(tile, len(self._positions)), frame.step.get("z", 0)
            series = self.series.setdefault(key, [])
            self.places.append(Place(*key, len(series)))
            series.append(frame.index)

    @property
    def sizes(self) -> Place:
        depth = max((z + 1 for _, z in self.series), default=0)
        return Place(len(self._positions), depth, max(map(len, self.series.values()), default=0))

    def frame_at(self, place: Place) -> int | None:
        """None where a frame has not been taken, or was dropped."""
        series = self.series.get(place[:2], [])
        return series[place.time] if 0 <= place.time < len(series) else None

    def through(self, index: int) -> list[int]:
        """The frames at the same position and z as this one."""
        return self.series[self.places[index][:2]]
