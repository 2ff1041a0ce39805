"""What a rig's wiring and measured latencies mean for its exposures, and for pairing them."""

import math
import time

from flimfuse.acquisition.rig import Rig
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Conditions
from flimfuse.core.limits import MIN_FPS
from flimfuse.core.plan import Plan
from flimfuse.core.triggering import Latencies, Triggering
from flimfuse.drivers.protocol import Request
from flimfuse.storage.calibration_folder import find_calibration
from flimfuse.storage.run.records import PairBy

_MOST_BUSY = 0.95
"""Exposure and readout fill this share of the interval, so that a camera which ignores its trigger shows."""
_LEAST_EXPOSED = 0.2
"""The default exposure is at least this share of the interval."""
_JOINS_S = 1.0
"""A detector that delivered within this time and two intervals is taken to be still at work."""
_LOOK_EVERY_S = 0.05


def planned_request(rig: Rig, plan: Plan, channel_ms: float | None = None) -> Request:
    """The rate and the exposure that a plan comes to on this rig.

    A channel's own exposure lowers the rate to fit it, unless the plan or a foreign trigger fixes that.
    """
    settings = rig.settings.acquisition
    fps = plan.fps or settings.fps
    sets_pace = rig.software_trigger or (rig.spad.info.timed and settings.trigger != "external")
    if channel_ms and sets_pace and not plan.fps:
        readout_s = _readout_s(rig)
        most_fps = _MOST_BUSY / (channel_ms / 1000 + readout_s) if readout_s else 1000 / channel_ms
        fps = min(fps, max(most_fps, MIN_FPS))
    exposure_ms = channel_ms or plan.exposure_ms or settings.exposure_ms or _default_exposure_ms(rig, fps)
    if exposure_ms > 1000.001 / fps:
        raise FlimfuseError(f"An exposure of {exposure_ms:g} ms does not fit {fps:g} frames a second.")
    return Request(None, fps, exposure_ms, wired=settings.trigger != "software")


def _default_exposure_ms(rig: Rig, fps: float) -> float:
    """The interval less the slower detector's readout.

    A camera that is the source, and has no rate property, can be paced only by exposing all the time.
    """
    settings, self_paced = rig.settings, rig.camera.info.simulated
    if settings.acquisition.trigger == "camera" and not (settings.camera.rate_property or self_paced):
        return 1000 / fps
    readout_s = _readout_s(rig)
    return 1000 * (max(_MOST_BUSY / fps - readout_s, _LEAST_EXPOSED / fps) if readout_s else 1 / fps)


def _readout_s(rig: Rig) -> float:
    return max(detector.info.readout_s for detector in rig.detectors.values())


def latency_conditions(rig: Rig, request: Request) -> Conditions:
    """What measured latencies depend on. A file's also depends on how its program was set for the rate."""
    settings = rig.settings
    conditions = (rig.circumstances().camera or {}) | {
        "acquisition.trigger": settings.acquisition.trigger,
        "spad.driver": settings.spad.driver,
    }
    return (
        conditions
        if rig.spad.info.timed
        else conditions | {"fps": request.fps, "exposure_ms": request.exposure_ms}
    )


def measured_latencies(rig: Rig, request: Request) -> Latencies | None:
    """Those in the calibration folder, if they hold for this request."""
    found = find_calibration(rig.settings.calibration_folder, "latency", Latencies)
    return found if found and found.conditions == latency_conditions(rig, request) else None


def pair_by(rig: Rig) -> PairBy:
    """The plainest way of pairing that can be trusted on this rig."""
    camera, spad = rig.camera.info, rig.spad.info
    if rig.settings.acquisition.trigger == "software":
        return "time" if spad.timed else "evidence"
    return "counter" if camera.counted and spad.counted else "evidence"


def expected_triggering(rig: Rig, request: Request, dark: bool, blinks: int) -> Triggering:
    """For every burst of a run. Exposures in the ``dark`` are all alike, and so are paired in order."""
    camera, spad, source = rig.camera.info, rig.spad.info, rig.settings.acquisition.trigger
    measured = None if blinks else measured_latencies(rig, request)
    low_s, high_s = measured.lag_s if measured else (-camera.late_s, spad.late_s)
    given = None if blinks else rig.settings.acquisition.pair_offset
    punctual = high_s - low_s < 0.5 / request.fps
    return Triggering(
        source=source,
        lag_s=(low_s, high_s),
        measured=bool(measured),
        counted=spad.counted,
        timed=spad.timed or (punctual and source in ("camera", "external")),
        armed=spad.timed or source == "camera",
        blinks=blinks if rig.microscope.core.getShutterDevice() and not dark else None,
        offset=0 if dark else given,
    )


def is_running(rig: Rig, request: Request) -> bool:
    """Whether the SPAD array is taking exposures already, by no trigger of ours."""
    idle_s = math.inf if rig.settings.acquisition.trigger == "camera" else rig.spad.info.idle_s
    return idle_s < _JOINS_S + 2 / request.fps


def is_spent(rig: Rig, request: Request) -> bool:
    """Whether the SPAD array has stopped at the end of its sequence. It waits to see."""
    deadline = time.perf_counter() + _JOINS_S + 2 / request.fps
    while not (went_on := rig.spad.info.went_on) and time.perf_counter() < deadline:
        time.sleep(_LOOK_EVERY_S)
    return not went_on
