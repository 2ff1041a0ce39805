"""Region statistics, as rows and as a CSV file."""

import csv
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flimfuse.export.request import Export, has_lifetime, pixel_size_um
from flimfuse.export.stacks import Stacks
from flimfuse.processing.analysis.regions import Region
from flimfuse.registration.layout import grid_shape

if TYPE_CHECKING:
    from flimfuse.runs.inspection import Inspection

Row = dict[str, str | int | float]


def region_rows(inspection: "Inspection", regions: tuple[Region, ...]) -> list[Row]:
    """A frame's statistics for each region, or with none for the whole field.

    A run without lifetimes has only the columns up to the mean intensity.
    """
    grid = inspection.results.registrations[0]
    shape, pixel_um2 = grid_shape(grid), math.prod(pixel_size_um(grid) or [math.nan])
    names = [region.name for region in regions] or ["whole field"]
    masks = [region.mask(shape) for region in regions] or [np.ones(shape, bool)]

    image, fitted = inspection.frame.intensity, has_lifetime(inspection.results)
    known = np.isfinite(image) & np.isfinite(inspection.frame.lifetime if fitted else image)
    rows: list[Row] = []
    for name, mask in zip(names, masks, strict=True):
        light = image[mask & known]
        rows.append(
            {
                "region": name,
                "pixels": light.size,
                "area_um2": light.size * pixel_um2,
                "mean_intensity": float(light.mean(dtype=float)) if light.size else math.nan,
            }
        )
    if not fitted:
        return rows
    for row, mask, mean in zip(rows, masks, inspection.means(masks), strict=True):
        chosen = inspection.within(mask)
        pooled = inspection.decay(chosen)
        row |= {
            "lifetime_ns": mean.lifetime,
            "lifetime_std_ns": mean.lifetime_std,
            "spad_samples": mean.samples,
            "pooled_counts": round(pooled.counts.sum()) if pooled else 0,
            "pooled_lifetime_ns": pooled.lifetime if pooled else math.nan,
            "pooled_lifetime_std_ns": pooled.lifetime_std if pooled else math.nan,
            "pooled_chi_square": pooled.chi_square if pooled else math.nan,
            "photon_std_ns": mean.photon_std,
        }
    return rows


def write_table(request: Export, path: Path) -> None:
    """One line for each frame and region. An unknown value is left empty."""
    from flimfuse.runs.inspection import Inspection

    stacks, simulated = Stacks(request.run.frames), request.run.info.simulated
    with path.open("w", newline="", encoding="utf-8-sig") as file:  # the mark tells Excel the encoding
        table = csv.writer(file)
        for done, frame in enumerate(request.each(request.frames)):
            index = frame.record.index
            when: Row = {
                "frame": index,
                "time_s": frame.time_s,
                "position": stacks.place_of(index).position,
                "z": stacks.place_of(index).z,
            }
            rows = [
                when | row | {"simulated": int(simulated)}
                for row in region_rows(Inspection(frame), request.regions)
            ]
            if not done:
                table.writerow(rows[0])
            table.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: str | int | float) -> str:
    """A name that a spreadsheet would take for a formula gets a quote in front."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) or value[:1] in ("\t", "\r") else value
    return str(value) if isinstance(value, int) else f"{value:.8g}" if math.isfinite(value) else ""
