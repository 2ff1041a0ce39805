"""The camera, through Micro-Manager's sequence acquisition."""

import time
from collections.abc import Mapping

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.settings import CameraSettings
from flimfuse.drivers.microscope import Microscope, device_errors
from flimfuse.drivers.protocol import DetectorInfo, ExposureLost, Reading, Request

_UNTIL_STOPPED = 2**31 - 1  # continuous acquisition would wipe a full buffer without a word


class Camera:
    """Drains the core's buffer itself, and treats an overflow or a short sequence as a failure."""

    def __init__(self, microscope: Microscope, settings: CameraSettings) -> None:
        self._core, self._settings = microscope.core, settings
        self._request = Request(0, 1.0, 1.0)
        self._count = 0
        self._origin_s: float | None = None
        self._started = 0.0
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
        dtype = {1: "uint8", 2: "uint16", 4: "float32"}[core.getBytesPerPixel()]
        shape = core.getImageHeight(), core.getImageWidth()
        return DetectorInfo(shape, dtype, counted=self._settings.counter_key is not None)

    def start(self, request: Request) -> None:
        self._request, self._count, self._origin_s, self._started = request, 0, None, time.monotonic()
        self._stopped = self.finished = False
        with device_errors("start the camera"):
            self._core.setExposure(request.exposure_ms)
            if self._settings.rate_property:
                self._core.setProperty(
                    self._core.getCameraDevice(), self._settings.rate_property, request.fps
                )
            self._core.startSequenceAcquisition(request.triggers or _UNTIL_STOPPED, 0, True)

    def read(self, timeout_s: float) -> Reading | None:
        deadline = time.monotonic() + timeout_s
        with device_errors("read the camera"):
            while not self.finished:
                running = self._core.isSequenceRunning()  # asked first, so that a last image is not missed
                if self._core.getRemainingImageCount():
                    image, tags = self._core.popNextImageAndMD()
                    return self._reading(image, {name: tags[name] for name in tags})
                if not running:
                    self.finished = True
                    self._check_ending()
                elif time.monotonic() >= deadline:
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

    def _reading(self, image: np.ndarray, tags: Mapping[str, str]) -> Reading:
        key = self._settings.counter_key
        if int(tags["ImageNumber"]) != self._count:
            raise ExposureLost(
                f"Micro-Manager lost the camera's images {self._count} to {int(tags['ImageNumber']) - 1}."
            )
        if key is not None and key not in tags:
            raise FlimfuseError(
                f"The camera's images have no tag {key!r} (camera.counter_key). They have: {', '.join(tags)}."
            )
        self._count += 1
        ended_s = float(tags["ElapsedTime-ms"]) / 1000
        if self._origin_s is None:  # a vendor's clock may have started long before the sequence
            self._origin_s = max(0.0, ended_s - (time.monotonic() - self._started))
        exposure_ms = self._core.getExposure()
        return Reading(
            image,
            time_s=ended_s - self._origin_s - exposure_ms / 1000,
            counter=None if key is None else int(float(tags[key])) - self._settings.counter_start,
            exposure_ms=exposure_ms,
        )

    def _check_ending(self) -> None:
        if self._core.isBufferOverflowed():
            raise ExposureLost(
                f"The camera's buffer overflowed after {self._count} frames: "
                "they came faster than they could be "
                "written. Lower the rate, use a faster disk or raise camera.buffer_mb."
            )
        if not self._stopped and self._count != self._request.triggers:
            raise FlimfuseError(f"The camera stopped by itself after {self._count} frames.")
