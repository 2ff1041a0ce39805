"""How a run's cells are found: in which channel, by what, and at what size. What is not given is judged."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_parallel
from flimfuse.export.cell_plan import channel_of
from flimfuse.export.stacks import Stacks, number_of
from flimfuse.processing.analysis.cells.growing import are_nuclei
from flimfuse.processing.analysis.cells.size import SMALLEST_DIAMETER, Judgement, judged
from flimfuse.storage.run.reader import Run, StoredFrame

_FRAMES_JUDGED = 3


@dataclass(frozen=True)
class CellMethod:
    """Cells of the ``channel``: grown around those of a channel of ``nuclei``, within their ``membranes``, or
    else bright bodies. ``diameter`` is in pixels, and with nuclei it is theirs.
    """

    channel: int
    nuclei: int | None
    diameter: float
    membranes: bool

    @property
    def outlined(self) -> int:
        """The channel whose objects are followed."""
        return self.channel if self.nuclei is None else self.nuclei

    @property
    def options(self) -> dict[str, Any]:
        """Those with which ``trace_cells`` finds the same."""
        return asdict(self)

    def words(self, stacks: Stacks) -> str:
        where = f" in {name}" if (name := stacks.channel_name(self.channel)) else ""
        where += " by their membranes" * self.membranes
        if self.nuclei is not None:
            where += f" around the nuclei in {stacks.channel_name(self.nuclei)},"
        return f"found{where} at a diameter of {self.diameter:.0f} pixels"


@dataclass(frozen=True)
class CellOptions:
    """What the user says of a ``CellMethod``. Channels are names or numbers."""

    channel: int | str | None = None
    nuclei: int | str | None = None
    diameter: float | None = None
    membranes: bool | None = None

    def __post_init__(self) -> None:
        if (diameter := self.diameter) is not None and not SMALLEST_DIAMETER <= diameter < np.inf:
            raise FlimfuseError(
                f"A cell's diameter is at least {SMALLEST_DIAMETER:g} pixels, not {diameter:g}."
            )
        if self.membranes and self.nuclei is not None:
            raise FlimfuseError("Cells are found by their membranes or by their nuclei, not both.")

    def channels(self, run: Run, stacks: Stacks) -> tuple[int, int | None]:
        """The cells' channel, by default the first with lifetimes, and any that is given of their nuclei."""
        cells, nuclei = (
            None if name is None else number_of(name, stacks.channels, "channel")
            for name in (self.channel, self.nuclei)
        )
        taken = sorted({(frame.record.camera_only, channel_of(frame)) for frame in run})
        if not (left := [number for _, number in taken if number != nuclei and cells in (None, number)]):
            raise FlimfuseError(
                f"Cells are grown in another channel than that of their nuclei, {self.nuclei}."
            )
        return left[0], nuclei

    def finding(self, frames: list[StoredFrame], stacks: Stacks) -> CellMethod:
        """From some ``frames`` that have results. With nothing given, nuclei are sought in other channels."""
        channel, nuclei = self.channels(frames[0].run, stacks)
        outlined = channel if nuclei is None else nuclei
        if not (own := [frame for frame in frames if channel_of(frame) == outlined]):
            raise FlimfuseError(f"The channel {stacks.channel_name(outlined)} has no results yet.")
        membranes = self.membranes if nuclei is None else False
        if self.diameter and membranes is not None:
            return CellMethod(channel, nuclei, self.diameter, membranes)
        spread = np.unique(np.linspace(0, len(own) - 1, _FRAMES_JUDGED).astype(int))
        found = [
            j for j in in_parallel(lambda n: judged(own[n].intensity, self.diameter, membranes), spread) if j
        ]
        if self.diameter and not found:
            return CellMethod(channel, nuclei, self.diameter, False)
        if not found:
            raise FlimfuseError(
                "No cells stand out in the pictures. Give their diameter, a channel or labels."
            )
        usual = sorted(found, key=lambda j: (j.membranes, j.diameter))[(len(found) - 1) // 2]
        around = _around_nuclei(own[0], usual, stacks) if self == CellOptions() else None
        return around or CellMethod(channel, nuclei, self.diameter or usual.diameter, usual.membranes)


def _around_nuclei(frame: StoredFrame, cells: Judgement, stacks: Stacks) -> CellMethod | None:
    """If another channel shows the nuclei of this frame's cells; of several, the clearest."""
    place, fitting = stacks.place_of(frame.record.index), []
    for channel in set(range(stacks.sizes.channel)) - {place.channel}:
        index = stacks.frame_at(place._replace(channel=channel))
        if index is not None and (other := frame.run[index]).processed:
            found = judged(picture := other.intensity, membranes=False)
            if found and are_nuclei(picture, found, frame.intensity, cells):
                fitting.append((found.score, channel, found.diameter))
    return CellMethod(place.channel, *max(fitting)[1:], False) if fitting else None
