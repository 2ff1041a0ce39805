"""A fit's maps and its decay, as files for other programs."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from flimfuse.core.decay import DecayCurve
from flimfuse.core.errors import FlimfuseError


def check_map_path(path: Path) -> None:
    if path.suffix.lower() not in (".tif", ".tiff", ".npz"):
        raise FlimfuseError(
            f"Maps are written as .tif or .npz, which {path} is not. `flimfuse upsample CUBE` makes a run."
        )


def save_maps(path: Path, maps: dict[str, Any]) -> None:
    """An OME-TIFF with one named channel for each map, or an NPZ file. The name must be new."""
    check_map_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        if path.suffix.lower() == ".npz":
            np.savez_compressed(file, **maps)
        else:
            metadata = {"axes": "CYX", "Channel": {"Name": list(maps)}}
            tifffile.imwrite(
                file, np.stack(list(maps.values())), ome=True, photometric="minisblack", metadata=metadata
            )


def save_curve(path: Path, curve: DecayCurve) -> None:
    """A CSV with a row for each bin. The name must be new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.column_stack([curve.times_ns, curve.counts, curve.fitted, curve.residuals])
    with path.open("x", encoding="utf-8") as file:
        np.savetxt(file, rows, "%.8g", ",", header="time_ns,counts,fitted,residual", comments="")
