"""The checks that every detector driver must pass. Call ``check_driver`` from a test of your own."""

import time
import zlib
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from flimfuse.drivers.protocol import Detector, Reading, Request


def check_driver(
    make: Callable[[], Detector],
    *,
    fps: float = 10.0,
    fire: Callable[[Request], None] | None = None,
    timeout_s: float = 30.0,
) -> None:
    """Raise AssertionError, naming the broken promise, unless the detector that ``make`` opens keeps the
    protocol.

    ``fire`` is called after each ``start``, for a device that needs to be triggered from outside.
    """
    detector = make()
    try:
        _check_info(detector)
        detector.stop()  # allowed at any time
        _require(
            detector.finished and detector.read(0.01) is None,
            "before start it is finished, and has no exposure",
        )
        for triggers, stop_after in ((3, None), (2, None), (None, 2), (1, None)):
            request = Request(triggers, fps, 500 / fps)
            detector.start(request)
            if fire:
                fire(request)
            readings = _drain(detector, stop_after, time.monotonic() + timeout_s + detector.info.latency_s)
            _require(
                len(readings) == triggers if triggers else len(readings) >= 2,
                "it gives one exposure a trigger",
            )
            _check_readings(detector, readings, fps)
    finally:
        detector.close()
    make().close()  # close has freed the device


def _require(kept: object, promise: str) -> None:
    if not kept:
        raise AssertionError(f"The driver breaks this promise: {promise}.")


def _check_info(detector: Detector) -> None:
    info = detector.info
    _require(len(info.shape) in (2, 3) and min(info.shape) > 0, "info.shape is (y, x) or (y, x, bin)")
    _require(
        info.dtype in ("uint8", "uint16", "uint32", "float32"),
        "info.dtype is uint8, uint16, uint32 or float32",
    )
    if len(info.shape) == 3:
        _require(info.dtype != "float32", "photon counts are whole numbers")
        _require(info.bin_width_ns and info.bin_width_ns > 0, "info.bin_width_ns is given")


def _drain(detector: Detector, stop_after: int | None, deadline: float) -> list[Reading]:
    readings, sums = [], []
    while not detector.finished:
        _require(time.monotonic() < deadline, "a sequence finishes, after its last trigger or after stop")
        asked = time.monotonic()
        reading = detector.read(0.05)
        _require(reading or time.monotonic() - asked < 2, "read returns soon after its timeout")
        if reading:
            readings.append(reading)
            sums.append(zlib.crc32(reading.data.tobytes()))
        if len(readings) == stop_after:
            detector.stop()
    _require(detector.read(0.01) is None, "nothing is read once it is finished")
    _require(
        sums == [zlib.crc32(r.data.tobytes()) for r in readings], "an exposure's data never changes once read"
    )
    return readings


def _check_readings(detector: Detector, readings: list[Reading], fps: float) -> None:
    info, times = detector.info, [reading.time_s for reading in readings]
    for reading in readings:
        _require(reading.data.shape == tuple(info.shape), "every exposure has info.shape")
        _require(np.can_cast(reading.data.dtype, info.dtype), "every exposure fits info.dtype")
    _require(all(a < b for a, b in pairwise(times)), "times rise from one exposure to the next")
    _require(-1 / fps < times[0] < 5 + 1 / fps, "time_s counts seconds since start")
    if info.counted:
        counters = [reading.counter for reading in readings]
        _require(counters == list(range(len(readings))), "counters run 0, 1, 2, … from each start")
