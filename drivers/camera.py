"""The camera, through Micro-Manager's sequence acquisition."""

import math
import time
from collections.abc import Mapping

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.settings import CameraSettings
from flimfuse.drivers.camera_tags import Tags
from flimfuse.drivers.device_errors import device_errors
from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.protocol import READOUT_S, DetectorInfo, ExposureLost, Reading, Request

LATE_S = 0.05
"""Readout and transfer: the most by which a prompt frame is taken to be late, until that is measured."""
_UNTIL_STOPPED = 2**31 - 2
"""Continuous acquisition would wipe a full buffer without a word, and Andor takes one more for live mode."""


def likely_delay_s(request: Request) -> float:
    """Without a wire a frame's time is all there is, so it should be the likeliest rather than the latest."""
    return 0.0 if request.wired else min(READOUT_S / 2, 1 / (3 * request.fps))


class Camera:
    """Drains the core's buffer itself, and treats an overflow or a short sequence as a failure.

    With neither a wire nor a rate property it runs freely, and the frame nearest each due time is kept.
    """

    def __init__(self, microscope: Microscope, settings: CameraSettings) -> None:
        self._core, self._settings = microscope.core, settings
        self._request = Request(0, 1.0, 1.0)
        self._tags = Tags(settings, 0.0)
        self._count = self._kept = 0
        self._started = self._due_s = self._last_s = 0.0
        self._stopped = self.finished = True
        with device_errors("set up the camera"):
            if self._core.getNumberOfComponents() > 1 or self._core.getNumberOfCameraChannels() > 1:
                raise FlimfuseError(
                    "The camera must give one grey image at a time, not colours or several channels."
                )
            self._core.setCircularBufferMemoryFootprint(settings.buffer_mb)

    @property
    def info(self) -> DetectorInfo:
        core = self._core
        shape = core.getImageHeight(), core.getImageWidth()
        return DetectorInfo(shape, f"uint{8 * core.getBytesPerPixel()}", readout_s=READOUT_S, late_s=LATE_S)

    def start(self, request: Request) -> None:
        self._request, self._started = request, time.perf_counter()
        self._count = self._kept = 0
        self._stopped = self.finished = False
        with device_errors("start the camera"):
            self._core.setExposure(request.exposure_ms)
            if self._settings.rate_property:
                self._core.setProperty(
                    self._core.getCameraDevice(), self._settings.rate_property, request.fps
                )
            frames = None if self._runs_freely else request.triggers
            self._core.startSequenceAcquisition(frames or _UNTIL_STOPPED, 0, True)
        self._due_s, self._last_s = time.perf_counter() - self._started, math.inf
        self._tags = Tags(self._settings, self._due_s)

    def read(self, timeout_s: float) -> Reading | None:
        deadline = time.perf_counter() + timeout_s
        with device_errors("read the camera"):
            while not self.finished:
                running = self._core.isSequenceRunning()  # asked first, so that a last image is not missed
                if self._core.getRemainingImageCount():
                    image, tags = self._core.popNextImageAndMD()
                    reading = self._reading(image, {name: tags[name] for name in tags})
                    if not self._runs_freely or self._is_due(reading.time_s):
                        return reading
                elif not running:
                    self.finished = True
                    self._check_ending()
                elif time.perf_counter() >= deadline:
                    break
                else:
                    time.sleep(0.004)
        return None

    def stop(self) -> None:
        self._stopped = True
        with device_errors("stop the camera"):
            if self._core.isSequenceRunning():
                self._core.stopSequenceAcquisition()

    def close(self) -> None:
        self.stop()

    @property
    def _runs_freely(self) -> bool:
        return not (self._request.wired or self._settings.rate_property)

    def _is_due(self, time_s: float) -> bool:
        """Whether this frame is the nearest to a due time, if the next one follows as this one did."""
        interval_s = 1 / self._request.fps
        step_s = min(max(time_s - self._last_s, self._request.exposure_ms / 1000), interval_s)
        self._last_s = time_s
        if (late_s := time_s + step_s / 2 - self._due_s) < 0:
            return False
        self._due_s += (late_s // interval_s + 1) * interval_s
        self._kept += 1
        if self._kept == self._request.triggers:
            self.stop()
            self.finished = True
        return True

    def _reading(self, image: np.ndarray, tags: Mapping[str, str]) -> Reading:
        if int(tags["ImageNumber"]) != self._count:
            raise ExposureLost(
                f"Micro-Manager lost the camera's images {self._count} to {int(tags['ImageNumber']) - 1}."
            )
        self._count += 1
        exposure_ms = self._core.getExposure()
        arrived_s = self._tags.arrived_s(tags, time.perf_counter() - self._started, exposure_ms / 1000)
        time_s = arrived_s - exposure_ms / 1000 - likely_delay_s(self._request)
        latest_s = None if self._tags.clocked else time_s
        return Reading(image, time_s, self._tags.counter(tags), exposure_ms, latest_s=latest_s)

    def _check_ending(self) -> None:
        if self._core.isBufferOverflowed():
            raise ExposureLost(
                f"The camera's buffer overflowed after {self._count} frames: they came faster than they "
                "could be written. Lower the rate, use a faster disk or raise camera.buffer_mb."
            )
        if not self._stopped and (self._runs_freely or self._count != self._request.triggers):
            raise FlimfuseError(f"The camera stopped by itself after {self._count} frames.")
