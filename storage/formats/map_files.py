"""Named images of one shape, as a file for other programs."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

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
