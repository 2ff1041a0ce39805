"""How a camera's image and a SPAD array's, from users' files, lie on each other."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from flimfuse.acquisition.readiness import check_registration
from flimfuse.core.checks import shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Circumstances, Registration
from flimfuse.core.options.files import PairGeometry
from flimfuse.registration.automatic import find_registration
from flimfuse.registration.homography import aligned, from_points
from flimfuse.registration.layout import FLIMERA_SHAPE
from flimfuse.registration.picked import confirmed
from flimfuse.runs.raw import Raw
from flimfuse.storage.calibration_folder import load_calibration
from flimfuse.storage.formats.flimera_files import LIVE_COLUMNS
from flimfuse.storage.formats.text_files import read_point_pairs

_FRAMES_TO_MATCH = 16
"""So many of a stack's frames are added up to match the pictures, since one may be too dim."""


def registration_of(frames: Iterable[Raw], geometry: PairGeometry, now: Circumstances) -> Registration:
    """As the user says, or else aligned at a whole factor. Only ``auto`` and points read the frames."""
    how, layout = geometry.registration, geometry.layout
    sensor_shape, has_photons = (now.spad_shape[0], now.spad_shape[1]), len(now.spad_shape) == 3
    if how and how.lower().endswith(".json"):
        found = load_calibration(Path(how), Registration)
        check_registration(found, layout or found.layout, now)
        return found
    if has_photons and layout != "square" and sorted(sensor_shape) == [LIVE_COLUMNS, max(FLIMERA_SHAPE)]:
        raise FlimfuseError(
            f"A cube of {shape_text(sensor_shape)} looks like a FLIMera's, without the empty column at each "
            "side that places its pairs. Give EzTime's own file, or add those two. If the array is evenly "
            "spaced after all, give --layout square."
        )
    looks_paired = has_photons and sorted(sensor_shape) == sorted(FLIMERA_SHAPE)
    if not how and (layout == "flimera" or (looks_paired and not layout)):
        raise FlimfuseError(
            f"The columns of a FLIMera ({shape_text(sensor_shape)}) are not evenly spaced, so this needs "
            "a registration and a sensor layout (--registration and --layout flimera), or the rig file "
            "(--rig). If the array is evenly spaced after all, give --layout square."
        )
    if not how or (layout and how.lower() == "aligned"):
        return aligned(now.camera_shape, layout or "square", sensor_shape)
    if not layout:
        raise FlimfuseError(
            "A registration needs the sensor layout too: --layout flimera or --layout square."
        )
    if how.lower() == "auto":
        if not has_photons:
            raise FlimfuseError(
                "Automatic registration needs a cube of photon counts. For a lifetime map, give points."
            )
        return find_registration(*_pictures(frames, now), layout)
    picked = from_points(*read_point_pairs(Path(how)), layout, sensor_shape)
    if not (has_photons and geometry.check_points):
        return picked
    pictures = _pictures(frames, now)
    try:
        return confirmed(picked, *pictures)
    except FlimfuseError as error:
        raise FlimfuseError(
            f"{error} If they were checked on another sample, give --no-check-points."
        ) from None


def _pictures(frames: Iterable[Raw], now: Circumstances) -> tuple[np.ndarray, np.ndarray]:
    """The camera's and the SPAD array's, of the first frames."""
    picture, photons = np.zeros(now.camera_shape), np.zeros(now.spad_shape[:2])
    for raw in islice(frames, _FRAMES_TO_MATCH):
        assert raw.camera is not None and isinstance(raw.spad, Cube)
        picture += raw.camera[0]
        photons += raw.spad.counts.sum(axis=-1)
    return picture, photons
