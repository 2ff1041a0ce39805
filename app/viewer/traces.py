"""What is measured in regions and cells: their figures in one frame, and their courses through time."""

import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.export.columns import column_of, label_columns
from flimfuse.export.table import region_rows
from flimfuse.processing.analysis.regions import Regions, label_layers
from flimfuse.storage.run.reader import StoredFrame
from flimfuse.viewer.analysis import OfFrame, curve, has_lifetimes
from flimfuse.viewer.shown import Shown

if TYPE_CHECKING:
    from flimfuse.export.live_cells import LiveCells

_POINTS_IN_TIME, _BUDGET_S = 100, 0.25
_CELLS_PLOTTED = 40


class OfRegions(OfFrame, Regions):
    """``map`` is the one to measure."""

    map: str = "lifetime"
    selected: int = -1


class CellSearch(Model):
    """How cells are found, as for ``flimfuse cells``."""

    channel: str | None = None
    diameter: float | None = None


class OfCells(OfFrame):
    map: str = "lifetime"
    finding: CellSearch = CellSearch()
    followed: int | None = Field(None, ge=0)


def region_figures(shown: Shown, asked: OfRegions) -> dict[str, Any]:
    """Each region's row of the CSV export with the map's mean, and the pooled decay of the selected one."""
    with shown.analysing:
        inspection, decay = shown.inspect(asked.frame), None
        rows = region_rows(inspection, asked.regions)
        if 0 <= asked.selected < len(asked.regions) and has_lifetimes(inspection.frame):
            decay = inspection.decay(
                inspection.within(asked.regions[asked.selected].mask(inspection.results.shape))
            )
    value, std = _columns(asked.map)
    return {
        "rows": [row | {"value": row.get(value), "std": row.get(std)} for row in rows],
        "decay": curve(decay),
    }


def courses(shown: Shown, asked: OfRegions) -> dict[str, Any]:
    """Each region's mean over time at this frame's position, z and channel. Ask again until ``complete``."""
    shape, series = shown.frame(asked.frame).intensity.shape, shown.stacks.through(asked.frame)
    step = 2 ** max(0, math.ceil(math.log2(len(series) / _POINTS_IN_TIME)))  # a growing run reuses its points
    frames = {shown.stamp(i): frame for i in series[::step] if (frame := shown.run[i]).processed}
    with shown.analysing:
        known = shown.courses.setdefault((asked.map, *(region.corners for region in asked.regions)), {})
        layers = label_layers(region.mask(shape) for region in asked.regions)
        deadline = time.monotonic() + _BUDGET_S
        for stamp, frame in reversed(frames.items()):
            if stamp not in known and time.monotonic() < deadline:
                known[stamp] = _means(frame, layers, asked)
    ready = [stamp for stamp in frames if stamp in known]
    values, errors = np.reshape([known[stamp] for stamp in ready], (len(ready), len(asked.regions), 2)).T
    times = [frames[stamp].time_s for stamp in ready]
    return {"complete": len(ready) == len(frames), "times": times, "values": values, "errors": errors}


def _means(frame: StoredFrame, layers: list[tuple[np.ndarray, list[int]]], asked: OfRegions) -> np.ndarray:
    """As (region, value or error). NaN if the frame is damaged, or a preview's older one that is gone."""
    from flimfuse.runs.inspection import Inspection

    means, inspection = np.full((len(asked.regions), 2), np.nan), Inspection(frame)
    try:
        for labels, members in layers:
            columns = label_columns(inspection, labels, len(members))
            for part, name in enumerate(_columns(asked.map)):
                means[members, part] = columns.get(name, np.nan)
    except FlimfuseError:
        means[:] = np.nan
    return means


def _columns(name: str) -> tuple[str, str]:
    return ("mean_intensity", "") if name == "intensity" else (column_of(name), column_of(name, "_std"))


def cells(shown: Shown, asked: OfCells) -> dict[str, Any]:
    """A frame's outlines, and the traces of some cells and of their mean. Ask again until ``complete``."""
    index = shown.frame(asked.frame).record.index
    with shown.tracing:
        live = live_cells(shown, asked.finding)
        complete = live.advance(index, _BUDGET_S, shown.writing)
        outlines, traces = live.outlines(index), live.traces(index, asked.map)
    known, numbers = np.isfinite(traces.values), traces.cells.tolist()
    found = {
        "complete": complete,
        "outlines": outlines,
        "how": live.finding and live.finding.words(shown.stacks),
        "times": traces.times,
        "some": traces.values[:: math.ceil(len(numbers) / _CELLS_PLOTTED) or 1],
        "mean": np.where(known, traces.values, 0).sum(axis=0)
        / np.where(known.any(axis=0), known.sum(axis=0), np.nan),
    }
    if asked.followed not in numbers:
        return found
    values, errors = (part[numbers.index(asked.followed)] for part in (traces.values, traces.errors))
    near = np.abs(traces.frames - index).argmin()  # a long run is measured in only some frames
    now = {"frame": traces.frames[near], "value": values[near], "std": errors[near]}
    return found | {"followed": now | {"values": values, "errors": errors}}


def live_cells(shown: Shown, finding: CellSearch) -> "LiveCells":
    """Begun afresh for other options or results. Call it while holding ``tracing``."""
    from flimfuse.export.live_cells import LiveCells

    if (key := (shown.edition, finding)) not in shown.cells:
        while shown.cells:
            shown.cells.popitem()[1].close()
        shown.cells[key] = LiveCells(
            shown.run, shown.stacks, channel=finding.channel, diameter=finding.diameter
        )
    return shown.cells[key]
