"""ImageJ's regions of interest: a ``.roi`` file, or the ROI Manager's ``.zip`` of them."""

from pathlib import Path
from typing import Any

import numpy as np
import roifile
from roifile import ROI_TYPE

from flimfuse.core.errors import FlimfuseError

_AREAS = ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED


def read_rois(path: Path) -> list[dict[str, Any]]:
    """Each one's name and corners, as a ``regions.json`` has them."""
    try:
        found = roifile.roiread(path)
        rois = found if isinstance(found, list) else [found]
        outlines = [
            _oval(roi) if roi.roitype == ROI_TYPE.OVAL else roi.coordinates(multi=True) for roi in rois
        ]
    except OSError as error:
        raise FlimfuseError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # roifile has no error of its own
        raise FlimfuseError(f"{path} cannot be read as ImageJ's ROIs: {error}") from error
    if not rois:
        raise FlimfuseError(f"{path} holds no ROIs.")
    for roi in rois:
        if roi.roitype not in _AREAS:
            raise FlimfuseError(f"{roi.name or 'A ROI'} in {path} is a line or a point, and has no area.")
    return [
        {"name": roi.name or f"{path.stem} {number}", "corners": _corners(loops)}
        for number, (roi, loops) in enumerate(zip(rois, outlines, strict=True), start=1)
    ]


def _oval(roi: roifile.ImagejRoi) -> list[np.ndarray]:
    """The 32 corners that roifile gives would cut off pixels."""
    turn = np.radians(np.arange(360))
    around = (1 + np.column_stack([np.cos(turn), np.sin(turn)])) / 2
    return [(roi.left, roi.top) + around * (roi.right - roi.left, roi.bottom - roi.top)]


def _corners(loops: Any) -> list[list[float]]:
    """ImageJ counts (x, y) from a pixel's corner. Loops are joined by paths that go there and back."""
    path = [part for loop in loops for part in (loop, loop[:1], loops[0][:1])] if len(loops) > 1 else loops
    return (np.concatenate(path)[:, ::-1] - 0.5).tolist()
