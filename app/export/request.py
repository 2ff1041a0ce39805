"""What is to be exported."""

from collections.abc import Iterator
from dataclasses import dataclass

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.progress import Progress
from flimfuse.export.stacks import Stacks
from flimfuse.processing.analysis.regions import Region
from flimfuse.storage.run.reader import Run, StoredFrame
from flimfuse.storage.run.records import ResultSet


@dataclass(frozen=True)
class Export:
    """A run with results, and the options of every form. With ``frame``, only that frame is exported."""

    run: Run
    results: ResultSet
    frame: int | None
    regions: tuple[Region, ...]
    low_ns: float | None
    high_ns: float | None
    colours: str
    fps: float
    progress: Progress

    def __post_init__(self) -> None:
        if self.frame is not None and self.frame < 0:
            raise FlimfuseError(f"There is no frame {self.frame}: they are counted from 0.")
        if not has_lifetime(self.results) and (self.low_ns, self.high_ns) != (None, None):
            raise FlimfuseError(f"{self.run.path} has no lifetimes, so there is no colour bar in ns to set.")
        if not self.frames:
            what = self.run.path if self.frame is None else f"Frame {self.frame}"
            raise FlimfuseError(f"{what} has no results yet. `flimfuse process` makes them.")

    @property
    def frames(self) -> list[StoredFrame]:
        """Those wanted that have a result."""
        wanted = self.run[:] if self.frame is None else [self.run[self.frame]]
        return [frame for frame in wanted if frame.processed]

    @property
    def grid(self) -> Registration:
        return self.results.registrations[0]

    @property
    def title(self) -> str:
        return self.run.path.absolute().name + (" (simulated)" if self.run.info.simulated else "")

    @property
    def description(self) -> str:
        """The run and its set of results, with the method's caveat if it has one."""
        return f"{self.title}, results {self.results.name}. {self.results.caveat or ''}".strip()

    def regions_at(self, stacks: Stacks, frame: StoredFrame) -> tuple[Region, ...]:
        """Those that belong to a frame's position, or to all."""
        site = stacks.place_of(frame.record.index).position
        return tuple(region for region in self.regions if region.position in (None, site))

    def each(self, frames: list[StoredFrame]) -> Iterator[StoredFrame]:
        """The frames, with progress reported."""
        for done, frame in enumerate(frames):
            self.progress("Exporting", done / len(frames))
            yield frame


def has_lifetime(results: ResultSet) -> bool:
    """False for a run from a camera alone."""
    return "lifetime" in results.outputs


def pixel_size_um(grid: Registration) -> tuple[float, float] | None:
    """(y, x). They differ only where an aligned image has unequal factors."""
    return (grid.pixel_um * grid.factor[1] / grid.factor[0], grid.pixel_um) if grid.pixel_um else None


def unit_of(name: str) -> str:
    """The unit of a result's image; empty for fractions, phasors and the intensity."""
    return "ns" if "lifetime" in name else ""
