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
from flimfuse.runs.raw import Raw
from flimfuse.storage.calibration_folder import load_calibration
from flimfuse.storage.formats.text_files import read_point_pairs

_FRAMES_TO_MATCH = 16
"""So many of a stack's frames are added up for automatic registration, since one may be too dim."""


def registration_of(frames: Iterable[Raw], geometry: PairGeometry, now: Circumstances) -> Registration:
    """As the user says, or else aligned at a whole factor. Only ``auto`` reads the frames."""
    how, layout = geometry.registration, geometry.layout
    sensor_shape, has_photons = (now.spad_shape[0], now.spad_shape[1]), len(now.spad_shape) == 3
    if how and how.lower().endswith(".json"):
        found = load_calibration(Path(how), Registration)
        check_registration(found, layout or found.layout, now)
        return found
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
    if how.lower() != "auto":
        return from_points(*read_point_pairs(Path(how)), layout, sensor_shape)
    picture, photons = np.zeros(now.camera_shape), np.zeros(sensor_shape)
    for raw in islice(frames, _FRAMES_TO_MATCH):
        if raw.camera is None or not isinstance(raw.spad, Cube):
            raise FlimfuseError(
                "Automatic registration needs a cube of photon counts. For a lifetime map, give points."
            )
        picture += raw.camera[0]
        photons += raw.spad.counts.sum(axis=-1)
    return find_registration(picture, photons, layout)
