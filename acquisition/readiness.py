"""Whether a rig's calibrations hold in the present circumstances."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.checks import shape_text
from flimfuse.core.decay import Response
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Channel, Circumstances, Conditions, MoveCalibration, Registration
from flimfuse.core.job import Calibrations
from flimfuse.core.settings import RigSettings
from flimfuse.registration.camera_region import CAMERA_ROI, maps_under, region_in, registration_under
from flimfuse.registration.homography import aligned, from_points, with_factor
from flimfuse.storage.calibration_folder import find_calibration
from flimfuse.storage.formats.text_files import read_irf, read_point_pairs
from flimfuse.storage.readers import read_method_files

_T = TypeVar("_T")
CAMERA_SHAPE = "camera shape"


@dataclass(frozen=True)
class BuiltIn:
    """Calibrations that come with the devices, and stand in for files that the calibration folder lacks.

    ``channels`` has those of any channel, by name, whose timing and registration are not these.
    """

    registration: Registration | None = None
    spad: SpadCalibration | None = None
    camera: CameraCalibration | None = None
    moves: tuple[MoveCalibration, ...] = ()
    channels: dict[str, "BuiltIn"] = field(default_factory=dict)

    def of_channel(self, channel: Channel | None) -> "BuiltIn":
        return self.channels.get(channel.name, self) if channel else self


@dataclass(frozen=True)
class Readiness:
    """The calibrations that hold, with one registration for each channel or none at all.

    ``problems`` are by calibration step; with any, a run gets no results.
    """

    registrations: tuple[Registration, ...]
    calibrations: Calibrations
    problems: dict[str, str]

    @property
    def registration(self) -> Registration | None:
        """The first channel's."""
        return next(iter(self.registrations), None)

    @property
    def withheld(self) -> str | None:
        return " ".join(self.problems.values()) or None


def assess(settings: RigSettings, now: Circumstances, built_in: BuiltIn | None = None) -> Readiness:
    """Load every calibration, and hold it against the circumstances."""
    problems: dict[str, str] = {}

    def attempt(step: str, load: Callable[[RigSettings, Circumstances, BuiltIn], _T]) -> _T | None:
        try:
            return load(settings, now, built_in or BuiltIn())
        except FlimfuseError as error:
            if str(error) not in problems.get(step, ""):
                problems[step] = f"{problems.get(step, '')} {error}".strip()
            return None

    channels = now.channels or (None,)
    grids = [attempt("registration", partial(_registration, channel)) for channel in channels]
    first, *others = (attempt("timing", partial(_timing, channel)) or Calibrations() for channel in channels)
    files = read_method_files(settings.processing.files)
    known = Calibrations(first.spad, attempt("camera", _camera), first.irf, files, dict(enumerate(others, 1)))
    return Readiness(tuple(filter(None, grids)) if all(grids) else (), known, problems)


def move_calibration(
    settings: RigSettings, now: Circumstances, built_in: BuiltIn, mover: str
) -> MoveCalibration:
    """How the stage or the shifter moves the picture."""
    own = next((move for move in built_in.moves if move.mover == mover), None)
    found = find_calibration(settings.calibration_folder, mover, MoveCalibration) or own
    if found is None:
        raise FlimfuseError(f"The {mover}'s moves are not calibrated: run `flimfuse calibrate move`.")
    _unchanged(found.conditions, now, "move")
    return found


def optical_conditions(now: Circumstances) -> Conditions:
    """What a registration or a move calibration made now should record."""
    return (now.optics or {}) | {CAMERA_SHAPE: shape_text(now.camera_shape)}


def _registration(
    channel: Channel | None, settings: RigSettings, now: Circumstances, built_in: BuiltIn
) -> Registration:
    """A channel without its own takes the rig's: filters shift the picture, which every frame corrects."""
    wanted, layout, sensor_shape = (
        settings.registration,
        settings.spad.layout,
        (now.spad_shape[0], now.spad_shape[1]),
    )
    if wanted.aligned:
        found: Registration | None = aligned(now.camera_shape, layout, sensor_shape)
    elif wanted.points:
        found = from_points(*read_point_pairs(wanted.points), layout, sensor_shape)
    else:
        found = (
            find_calibration(settings.calibration_folder, "registration", Registration, channel)
            or find_calibration(settings.calibration_folder, "registration", Registration)
            or built_in.of_channel(channel).registration
        )
    if found is None:
        raise FlimfuseError("The detectors are not registered: run `flimfuse calibrate registration`.")
    check_registration(found, layout, now)
    moved = registration_under(found, region_in(now.optics))
    if moved is not found:
        found = moved.changed(conditions=moved.conditions | {CAMERA_SHAPE: shape_text(now.camera_shape)})
    pitch_um = wanted.pitch_um
    with suppress(FlimfuseError):
        pitch_um = pitch_um or move_calibration(settings, now, built_in, "stage").pitch_um
    return with_factor(found, wanted.factor, pitch_um)


def check_registration(registration: Registration, layout: str, now: Circumstances) -> None:
    """Refuse a registration that was made for other detectors or other optics."""
    if (registration.layout, registration.sensor_shape) != (layout, now.spad_shape[:2]):
        raise FlimfuseError(
            f"The registration is for a {shape_text(registration.sensor_shape)} {registration.layout} array, "
            f"not a {shape_text(now.spad_shape[:2])} {layout} one: run `flimfuse calibrate registration`."
        )
    _unchanged(registration.conditions, now, "registration")


def _timing(
    channel: Channel | None, settings: RigSettings, now: Circumstances, built_in: BuiltIn
) -> Calibrations:
    """Never another channel's, whose laser has another delay and whose colour another response."""
    if not (now.bin_width_ns and now.period_ns):  # lifetimes that were fitted elsewhere
        return Calibrations()
    if channel and channel.camera_only:
        return Calibrations()
    found = (
        find_calibration(settings.calibration_folder, "timing", SpadCalibration, channel)
        or built_in.of_channel(channel).spad
    )
    if found:
        found.check(now.spad_shape, now.bin_width_ns, now.period_ns, now.timing)
    elif not now.calibrated:
        which = f' For {channel.name}, add `--channel "{channel}"`.' if channel else ""
        raise FlimfuseError(
            f"The SPAD array's timing is not calibrated: run `flimfuse calibrate timing`.{which}"
        )
    path = (channel and settings.of_channel(channel.group, channel.name).irf) or settings.spad.irf
    irf = (
        Response(*read_irf(path, now.bin_width_ns, settings.spad.irf_bin_width_ns, now.spad_shape[-1]))
        if path
        else None
    )
    return Calibrations(found, irf=irf)


def _camera(settings: RigSettings, now: Circumstances, built_in: BuiltIn) -> CameraCalibration | None:
    found = find_calibration(settings.calibration_folder, "camera", CameraCalibration) or built_in.camera
    if found:
        found = maps_under(found, region_in(now.camera))
        found.check(now.camera_shape, now.camera)
    return found


def _unchanged(then: Conditions, now: Circumstances, step: str) -> None:
    """Of files, only the camera's shape is known. From one known region to another, calibrations carry."""
    present = optical_conditions(now)
    if region_in(then) and region_in(present):
        then = {name: value for name, value in then.items() if name not in (CAMERA_ROI, CAMERA_SHAPE)}
    for name, value in then.items():
        if present.get(name, value if now.optics is None else None) != value:
            raise FlimfuseError(
                f"The {step} calibration was made with {name} {value!r}, "
                f"but here it is {present.get(name)!r}: restore that, or run `flimfuse calibrate {step}`."
            )
