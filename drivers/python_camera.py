"""A camera written in Python, loaded into Micro-Manager so that it takes the same path as a real one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.settings import CameraSettings
from flimfuse.drivers.camera import Camera
from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.mm import CameraDevice
from flimfuse.drivers.paced import PacedDetector
from flimfuse.drivers.protocol import DetectorInfo, Reading, Request

_COUNTER_KEY, _TIME_KEY = "SensorCounter", "SensorTime-s"
_MOST_FRAMES_BUFFERED = 256


class _Device(CameraDevice):
    def __init__(self, sensor: PacedDetector, roi: tuple[int, int, int, int] | None) -> None:
        self._sensor, self._exposure_ms = sensor, 10.0
        rows, columns = sensor.info.shape
        x, y, width, height = self._roi = roi or (0, 0, columns, rows)
        if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
            raise FlimfuseError(
                f"camera.roi {list(self._roi)} must lie within the sensor, [0, 0, {columns}, {rows}]."
            )
        self._window = np.s_[y : y + height, x : x + width]
        self.failure: Exception | None = None
        super().__init__()

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._exposure_ms = exposure

    def get_binning(self) -> int:
        return 1

    def shape(self) -> tuple[int, int]:
        return self._roi[3], self._roi[2]

    def get_roi(self) -> tuple[int, int, int, int]:
        return self._roi

    def dtype(self) -> DTypeLike:
        return self._sensor.info.dtype

    def start_sequence(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]
    ) -> Iterator[Mapping]:
        self.failure = None
        while not self._sensor.finished:
            try:
                reading = self._sensor.read(0.1)
            except Exception as error:  # the core would show it only as a short sequence
                self.failure = error
                return
            if reading:
                get_buffer(self.shape(), self.dtype())[:] = reading.data[self._window]
                yield {_COUNTER_KEY: str(reading.counter), _TIME_KEY: str(reading.time_s)}


class PythonCamera(Camera):
    """Makes ``sensor`` the microscope's camera."""

    def __init__(self, microscope: Microscope, settings: CameraSettings, sensor: PacedDetector) -> None:
        self._sensor, self._device = sensor, _Device(sensor, settings.roi)
        microscope.core.loadPyDevice("Camera", self._device)
        microscope.core.initializeDevice("Camera")
        microscope.core.setCameraDevice("Camera")
        frame_mb = np.prod(sensor.info.shape) * np.dtype(sensor.info.dtype).itemsize / 2**20
        buffer_mb = min(settings.buffer_mb, int(_MOST_FRAMES_BUFFERED * frame_mb) + 1)
        own = {"counter_key": _COUNTER_KEY, "counter_start": 0, "rate_property": None, "buffer_mb": buffer_mb}
        super().__init__(microscope, settings.model_copy(update=own))

    @property
    def info(self) -> DetectorInfo:
        return replace(self._sensor.info, shape=self._device.shape())

    def start(self, request: Request) -> None:
        super().stop()  # whatever is left of a sequence that failed
        self._sensor.start(request)
        super().start(replace(request, wired=True))  # the sensor keeps its own pace

    def stop(self) -> None:
        self._sensor.stop()  # the sequence then ends on the same trigger as the SPAD array's

    def _reading(self, image: np.ndarray, tags: Mapping[str, str]) -> Reading:
        return replace(super()._reading(image, tags), time_s=float(tags[_TIME_KEY]), latest_s=None)

    def _check_ending(self) -> None:
        if failure := self._device.failure:
            raise FlimfuseError(f"The camera failed: {failure}") from failure
        self._stopped = self._sensor.finished
        super()._check_ending()
