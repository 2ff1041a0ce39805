"""Exposures that are not stored: an autofocus's pictures, and a camera-only channel's cubes.

A wired SPAD array fires with the camera, or fires it. So it is run all the same, and what it gives is read
and let go, which keeps it from being taken for the next burst's.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from flimfuse.acquisition.pairing import NAMES
from flimfuse.acquisition.rig import Rig
from flimfuse.drivers.autofocus import FocusLost
from flimfuse.drivers.protocol import Detector, Reading, Request

_POLL_S = 0.05


def camera_needs(rig: Rig) -> dict[str, Detector]:
    """The detectors to run for a picture, in the order of arming."""
    wired = rig.software_trigger or rig.settings.acquisition.trigger != "software"
    return rig.detectors if wired else {"camera": rig.camera}


def readings(
    detector: Detector, request: Request, should_stop: Callable[[], bool], timeout_s: float
) -> Iterator[Reading]:
    """A started detector's, until its sequence ends or it falls silent."""
    patience_s, heard = timeout_s + detector.info.latency_s + 2 / request.fps, time.perf_counter()
    while not (detector.finished or time.perf_counter() - heard > patience_s):
        if should_stop():
            detector.stop()
        if reading := detector.read(_POLL_S):
            yield reading
            heard = time.perf_counter()


def take_picture(rig: Rig, request: Request, should_stop: Callable[[], bool]) -> np.ndarray | None:
    """One camera frame, lit for no longer than it takes. None if it was stopped, or missed its trigger."""
    request, timeout_s = replace(request, triggers=1), rig.settings.acquisition.timeout_s
    with ExitStack() as undo:
        undo.callback(rig.microscope.set_shutter, False)
        rig.microscope.set_shutter(True)
        for detector in (detectors := camera_needs(rig)).values():
            undo.callback(detector.stop)
            detector.start(request)
        pictures = [reading.data for reading in readings(rig.camera, request, should_stop, timeout_s)]
        rig.microscope.set_shutter(False)
        for _ in readings(rig.spad, request, should_stop, timeout_s) if "spad" in detectors else ():
            pass
        if (silent := [name for name in detectors if not detectors[name].finished]) and not should_stop():
            raise FocusLost(f"The {NAMES[silent[0]]} did not answer its trigger.")
    return next(iter(pictures), None)
