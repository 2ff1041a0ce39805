"""What is to be exported: a view of a run, and the frames and regions that it takes in."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from math import nan
from operator import itemgetter

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.progress import Progress, silent
from flimfuse.export.stacks import Place, Stacks, number_of
from flimfuse.export.view import View
from flimfuse.plotting.painting import colour_map
from flimfuse.processing.analysis.regions import Region, drawn_regions
from flimfuse.storage.run.reader import Run, StoredFrame
from flimfuse.storage.run.records import ResultSet


class Export:
    """``frames`` are those in the view that have a result. A view that the run cannot give is refused.

    The frames before the ``first`` are gone, as a preview's are.
    """

    def __init__(self, run: Run, view: View, progress: Progress = silent, first: int = 0) -> None:
        if run.results is None:
            raise FlimfuseError(f"{run.path} holds raw data only. {run.info.withheld or ''}".strip())
        self.run, self.results, self.view, self.progress = run, run.results, view, progress
        self.stacks, self.marks, self.first = Stacks(run), marks_of(run), first
        self.map = view.map or ("lifetime" if has_lifetime(self.results) else "intensity")
        if self.map not in self.results.outputs:
            raise FlimfuseError(
                f"The results have no map {self.map!r}. They have: {', '.join(self.results.outputs)}. "
                "`flimfuse process --map` adds one."
            )
        colour_map(view.colours)
        self.frames = [frame for frame in self._in_view() if frame.processed]
        if not self.frames:
            what = run.path if view.frame is None else f"Frame {view.frame}"
            where = "" if (view.position, view.channel, view.z) == (None,) * 3 else " there"
            raise FlimfuseError(f"{what} has no results{where} yet. `flimfuse process` makes them.")

    @property
    def shown(self) -> StoredFrame:
        """For a form of one frame: the last, and if possible one that has the map."""
        return next((f for f in reversed(self.frames) if self.map_of(f) == self.map), self.frames[-1])

    @property
    def placed(self) -> list[tuple[StoredFrame, Place]]:
        return [(frame, self.stacks.place_of(frame.record.index)) for frame in self.frames]

    @property
    def grid(self) -> Registration:
        return self.results.registrations[0]

    @property
    def title(self) -> str:
        return run_title(self.run)

    @property
    def description(self) -> str:
        """The run and its set of results, with the method's caveat if it has one, and the marks."""
        marks = "".join(f" Mark at {time_s:.2f} s: {text}." for time_s, text in self.marks)
        return f"{self.title}, results {self.results.name}. {self.results.caveat or ''}".strip() + marks

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        return drawn_regions(self.run.path) if self.view.regions is None else self.view.regions

    def regions_at(self, frame: StoredFrame) -> tuple[Region, ...]:
        """Those that belong to a frame's position, or to all."""
        position = self.stacks.place_of(frame.record.index).position
        return tuple(region for region in self.regions if region.position in (None, position))

    def through(self, frame: StoredFrame) -> list[StoredFrame]:
        """The frames with a result at a frame's position, z and channel, in order of time."""
        series = (self.run[index] for index in self.stacks.through(frame.record.index) if index >= self.first)
        return [other for other in series if other.processed]

    def map_of(self, frame: StoredFrame) -> str:
        """A camera-only channel has no other map than the intensity."""
        return "intensity" if has_lifetime(self.results) and frame.record.camera_only else self.map

    def each(self, frames: list[StoredFrame]) -> Iterator[StoredFrame]:
        """The frames, with progress reported."""
        for done, frame in enumerate(frames):
            self.progress("Exporting", done / len(frames))
            yield frame

    def _in_view(self) -> list[StoredFrame]:
        view, stacks = self.view, self.stacks
        if view.frame is not None and view.frame < 0:
            raise FlimfuseError(f"There is no frame {view.frame}: they are counted from 0.")
        if view.frame is not None and view.frame < self.first:
            raise FlimfuseError(f"The preview no longer has frame {view.frame}. Stop it, or record a run.")
        frames = self.run[self.first :] if view.frame is None else [self.run[view.frame]]
        depths = list(map(str, range(stacks.sizes.z)))
        for axis, names in (("position", stacks.positions), ("channel", stacks.channels), ("z", depths)):
            if (wanted := getattr(view, axis)) is not None:
                number = number_of(wanted, names, axis)
                frames = [f for f in frames if getattr(stacks.place_of(f.record.index), axis) == number]
                if view.frame is not None and not frames:
                    raise FlimfuseError(f"Frame {view.frame} was not taken at the {axis} {wanted!r}.")
        return frames


def run_title(run: Run) -> str:
    return run.path.absolute().name + (" (simulated)" if run.info.simulated else "")


def marks_of(run: Run) -> list[tuple[float, str]]:
    """Each mark's time in seconds and its text, in order."""
    return sorted((event.time_s, event.text) for event in run.events if event.what == "mark")


def last_mark(marks: list[tuple[float, str]], time_s: float) -> tuple[float, str]:
    """The seconds since the last mark before a time, and its text. Before the first, NaN and no text."""
    at_s, text = marks[count - 1] if (count := bisect_right(marks, time_s, key=itemgetter(0))) else (nan, "")
    return time_s - at_s, text


def has_lifetime(results: ResultSet) -> bool:
    """False for a run from a camera alone."""
    return "lifetime" in results.outputs


def pixel_size_um(grid: Registration) -> tuple[float, float] | None:
    """(y, x). They differ only where an aligned image has unequal factors."""
    return (grid.pixel_um * grid.factor[1] / grid.factor[0], grid.pixel_um) if grid.pixel_um else None
