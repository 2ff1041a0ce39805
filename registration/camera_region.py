"""The part of the camera's sensor that is read out, and carrying calibrations from one part to another.

A region only crops: a pixel keeps its place on the sensor, its offset and its gain. So whatever was measured
under one region holds under any other, shifted by the difference between their corners.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flimfuse.core.calibration import CameraCalibration
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Conditions, Registration
from flimfuse.registration.homography import corners, shifted, transform
from flimfuse.registration.layout import grid_shape

CAMERA_ROI = "camera ROI"
_MARGIN_PITCHES = 4  # two for a double scan's shift, and two for drift
_STEP = 32  # pixels; sCMOS cameras take corners and sizes in steps of 4 to 32


class CameraRegion(NamedTuple):
    """In binned pixels of the sensor, as Micro-Manager gives it."""

    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ", ".join(map(str, self))

    @property
    def start(self) -> np.ndarray:
        return np.array([self.y, self.x])

    @property
    def stop(self) -> np.ndarray:
        return np.array([self.y + self.height, self.x + self.width])

    def holds(self, other: "CameraRegion") -> bool:
        return bool((self.start <= other.start).all() and (other.stop <= self.stop).all())


def region_in(conditions: Conditions | None) -> CameraRegion | None:
    """The region that the camera reported, or None if it is not known, as for files."""
    try:
        return CameraRegion(*map(int, str((conditions or {})[CAMERA_ROI]).split(",")))
    except (KeyError, TypeError, ValueError):
        return None


def field_region(
    registration: Registration, seen: CameraRegion, margin: float = _MARGIN_PITCHES, step: int = _STEP
) -> CameraRegion:
    """The part of ``seen``, the registration's own region, that holds the field and ``margin`` pitches."""
    outline = corners(grid_shape(registration)) / registration.factor + margin * (2 * corners((2, 2)) - 1)
    on_sensor = transform(registration.matrix, outline) + seen.start
    start = np.clip(step * np.floor(on_sensor.min(axis=0) / step), seen.start, seen.stop).astype(int)
    stop = np.clip(step * np.ceil((on_sensor.max(axis=0) + 1) / step), seen.start, seen.stop).astype(int)
    return CameraRegion(*start[::-1].tolist(), *(stop - start)[::-1].tolist())


def region_advice(registration: Registration) -> str | None:
    """The line for the rig file, if the camera reads out more than is needed."""
    seen = region_in(registration.conditions)
    if seen is None or (enough := field_region(registration, seen)) == seen:
        return None
    share = enough.width * enough.height / (seen.width * seen.height)
    return (
        f"The SPAD field needs {share:.0%} of the camera's pixels. "
        f"For smaller runs, set camera.roi = [{enough}]"
    )


def registration_under(registration: Registration, now: CameraRegion | None) -> Registration:
    """The same registration for frames of the region ``now``, which must cut nothing off the field."""
    then = region_in(registration.conditions)
    if then is None or now is None or then == now:
        return registration
    if not now.holds(field_region(registration, then, margin=0, step=1)):
        raise FlimfuseError(
            f"The camera's region [{now}] cuts off part of the SPAD field: set camera.roi = "
            f"[{field_region(registration, then)}], or run `flimfuse calibrate registration`."
        )
    matrix = shifted(then.start - now.start) @ registration.matrix
    return registration.changed(
        matrix=matrix.tolist(), conditions=registration.conditions | {CAMERA_ROI: str(now)}
    )


def maps_under(maps: CameraCalibration, now: CameraRegion | None) -> CameraCalibration:
    """The camera's maps, cropped to the region ``now``."""
    then = region_in(maps.conditions)
    if then is None or now is None or then == now:
        return maps
    if not then.holds(now):
        raise FlimfuseError(
            f"The camera's maps were measured in the region [{then}], and [{now}] reaches beyond it: "
            "set camera.roi within that, or run `flimfuse calibrate timing`."
        )
    window = tuple(map(slice, now.start - then.start, now.stop - then.start))
    return replace(
        maps,
        offset=maps.offset[window],
        gain=maps.gain[window],
        read_noise=maps.read_noise[window],
        conditions=maps.conditions | {CAMERA_ROI: str(now)},
    )
