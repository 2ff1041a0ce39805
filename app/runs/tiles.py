"""Which frames of a run make each mosaic, where they go, and which are missing."""

from dataclasses import dataclass

import numpy as np

from flimfuse.acquisition.sequences import parse_sequence
from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Frame


@dataclass(frozen=True, eq=False)
class Mosaic:
    """The ``tiles`` along one ``axis`` of the plan, at one ``step`` of the others.

    ``corners`` are their first pixels, as the stage gives them. ``missing`` names those that the run lacks.
    """

    axis: str
    step: dict[str, int]
    tiles: list[Frame]
    corners: np.ndarray
    missing: list[str]


def mosaics_of(run: Run) -> list[Mosaic]:
    """The tiles are those of a grid or, without one, the positions."""
    assert run.results and run.info.stage
    axis = "g" if any("g" in frame.step for frame in run.frames) else "p"

    def others(step: dict[str, int]) -> tuple[tuple[str, int], ...]:
        return tuple(sorted(item for item in step.items() if item[0] != axis))

    taken: dict[tuple, list[Frame]] = {}
    for frame in run.frames:
        if axis in frame.step and frame.stage_um[0] is not None:
            taken.setdefault(others(frame.step), []).append(frame)
    if not taken:
        raise FlimfuseError(f"{run.path} has no tiles. Acquire it with a sequence that has a grid_plan.")
    planned = {
        number
        for number, _ in enumerate(parse_sequence(run.info.settings["plan"]["sequence"]).iter_axis(axis))
    }
    to_pixels = np.transpose(run.info.stage.pitches_per_um) * run.results.registrations[0].factor
    mosaics = []
    for key, tiles in taken.items():
        corners = np.array([tile.stage_um[:2] for tile in tiles]) @ to_pixels
        absent = sorted(planned - {tile.step[axis] for tile in tiles})
        missing = [f"Tile {number} is missing. It was dropped, or never taken." for number in absent]
        mosaics.append(Mosaic(axis, dict(key), tiles, corners - corners.min(axis=0), missing))
    return mosaics
