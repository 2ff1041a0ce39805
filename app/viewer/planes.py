"""The numbers behind each tab: one image of a frame, with its name, for the picture and the cursor alike."""

from typing import NamedTuple

import cv2
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.view import map_label, unit_of
from flimfuse.registration.homography import no_picture, register
from flimfuse.registration.layout import field_shape
from flimfuse.storage.run.reader import StoredFrame
from flimfuse.storage.run.records import Failure

RAW = ("camera", "spad")


class Plane(NamedTuple):
    """``layer`` is what it shows, which need not be what was asked for; ``note`` then says why.

    A raw picture is one of so many ``exposures``. Its pixels are drawn ``stretch`` times as high and wide.
    """

    values: np.ndarray
    layer: str
    label: str
    unit: str = ""
    note: str | None = None
    exposures: int = 1
    stretch: tuple[int, int] = (1, 1)


def plane_of(frame: StoredFrame, layer: str, exposure: int = 0) -> Plane:
    """A frame with no result shows what the camera saw, if there is one."""
    run, results = frame.run, frame.run.results
    if layer == "spad":
        return _photons(frame, exposure)
    if layer == "camera" or results is None:
        counts, exposures = _exposure(frame, "camera", exposure)
        return Plane(counts.astype(np.float32), "camera", "Camera", "counts", exposures=exposures)
    if not frame.processed:
        outcome = run.outcome(frame.record, results)
        note = f"This frame failed: {outcome.error}" if isinstance(outcome, Failure) else "No result yet"
        grid = results.registrations[frame.record.registration]
        if run.camera_only:  # its exposures make a picture only through the method
            return plane_of(frame, "camera", exposure)._replace(note=note)
        seen = register(frame.camera, grid) if "camera" in run.info.streams else no_picture(grid)
        return Plane(seen, "unprocessed", "Camera", "counts", note)
    if frame.record.camera_only and not run.camera_only and layer != "intensity":
        return plane_of(frame, "intensity")._replace(note="This channel has the camera's picture only")
    if layer == "pooled":
        return Plane(_pooled(frame, results.shape), layer, "Pooled", "frames")
    unit = unit_of(layer)
    return Plane(frame.image(layer), layer, map_label(layer).removesuffix(f" ({unit})"), unit)


def _exposure(frame: StoredFrame, detector: str, number: int) -> tuple[np.ndarray, int]:
    """One as it was recorded, never a mean or a sum, and how many the frame has."""
    indices = [index for shot in frame.record.shots for index in shot.exposures.get(detector, ())]
    if not indices:
        raise FlimfuseError(f"This frame has no exposure of the {detector.replace('spad', 'SPAD array')}.")
    return frame.run.exposure(detector, indices[min(number, len(indices) - 1)]), len(indices)


def _photons(frame: StoredFrame, exposure: int) -> Plane:
    """Stretched so that paired columns keep the specimen's shape."""
    counts, exposures = _exposure(frame, "spad", exposure)
    photons, results = counts.sum(axis=-1, dtype=np.float32), frame.run.results
    layout = results.registrations[0].layout if results else frame.run.info.settings["spad"]["layout"]
    down, across = np.floor_divide(field_shape(layout, photons.shape), photons.shape).tolist()
    return Plane(photons, "spad", "SPAD array", "counts", None, exposures, (down, across))


def _pooled(frame: StoredFrame, shape: tuple[int, int]) -> np.ndarray:
    from flimfuse.processing.photon_sums import frames_pooled  # slow, with the fit

    if (sums := frame.sums) is None:
        return np.full(shape, np.nan, np.float32)
    first_shot = frames_pooled(sums[: len(sums) // len(frame.record.shots)])
    return cv2.resize(first_shot, shape[::-1], interpolation=cv2.INTER_NEAREST)
