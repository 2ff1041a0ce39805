"""Region statistics, as rows and as a CSV file."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.columns import csv_table, label_columns
from flimfuse.export.request import Export
from flimfuse.export.stacks import Stacks
from flimfuse.processing.analysis.regions import Region, label_layers

if TYPE_CHECKING:
    from flimfuse.runs.inspection import Inspection

Row = dict[str, str | int | float]
_POOLED_AFTER = "spad_samples"  # the column that the pooled fit's follow


def region_rows(inspection: "Inspection", regions: tuple[Region, ...]) -> list[Row]:
    """A frame's statistics for each region, or with none for the whole field."""
    shape = inspection.results.shape
    rows: list[Row] = [{"region": region.name} for region in regions] or [{"region": "whole field"}]
    masks = (region.mask(shape) for region in regions) if regions else [np.ones(shape, bool)]
    for labels, members in label_layers(masks):
        for name, values in label_columns(inspection, labels, len(members)).items():
            for label, (member, value) in enumerate(zip(members, values.tolist(), strict=True), start=1):
                rows[member][name] = value
                if name == _POOLED_AFTER:
                    rows[member] |= _pooled(inspection, labels == label)
    return rows


def _pooled(inspection: "Inspection", mask: np.ndarray) -> Row:
    pooled = inspection.decay(inspection.within(mask))
    return {
        "pooled_counts": round(pooled.counts.sum()) if pooled else 0,
        "pooled_lifetime_ns": pooled.lifetime if pooled else math.nan,
        "pooled_lifetime_std_ns": pooled.lifetime_std if pooled else math.nan,
        "pooled_chi_square": pooled.chi_square if pooled else math.nan,
    }


def write_table(request: Export, path: Path) -> None:
    """One line for each frame and each region at its position."""
    from flimfuse.runs.inspection import Inspection

    stacks = Stacks(request.run)
    frames = [f for f in request.frames if not request.regions or request.regions_at(stacks, f)]
    if not frames:
        raise FlimfuseError("The regions belong to other positions than those of these frames.")
    with csv_table(path) as table:
        for frame in request.each(frames):
            index, rows = (
                frame.record.index,
                region_rows(Inspection(frame), request.regions_at(stacks, frame)),
            )
            when = {"frame": index, "time_s": frame.time_s, "position": stacks.place_of(index).position}
            when |= {"z": stacks.place_of(index).z}
            figures = {name: [row[name] for row in rows] for name in rows[0]}
            about = {"simulated": int(request.run.info.simulated), "channel": frame.channel or ""}
            table.add(when | figures | about, len(rows))
