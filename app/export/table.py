"""Region statistics, as rows and as a CSV file."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.columns import csv_table, frame_columns, label_columns
from flimfuse.export.request import Export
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
    pooled = inspection.decay(inspection.within(mask)) if inspection.pictures else None
    return {
        "pooled_counts": round(pooled.counts.sum()) if pooled else 0,
        "pooled_lifetime_ns": pooled.lifetime if pooled else math.nan,
        "pooled_lifetime_std_ns": pooled.lifetime_std if pooled else math.nan,
        "pooled_chi_square": pooled.chi_square if pooled else math.nan,
    }


def write_table(request: Export, path: Path) -> None:
    """One line for each frame and each region at its position."""
    from flimfuse.runs.inspection import Inspection

    frames = [frame for frame in request.frames if not request.regions or request.regions_at(frame)]
    if not frames:
        raise FlimfuseError("The regions belong to other positions than those of these frames.")
    with csv_table(path) as table:
        for frame in request.each(frames):
            rows = region_rows(Inspection(frame), request.regions_at(frame))
            figures = {name: [row[name] for row in rows] for name in rows[0]}
            table.add(frame_columns(frame, request.stacks, request.marks, figures), len(rows))
