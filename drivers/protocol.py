"""What the daemon asks of a detector. ``docs/drivers.md`` is the guide to writing a driver."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from flimfuse.core.errors import FlimfuseError

READOUT_S = 0.025
"""The longest that a full sCMOS frame takes to read out."""


@dataclass(frozen=True)
class DetectorInfo:
    """What a detector will deliver.

    ``shape`` is (y, x) or (y, x, bin), and ``dtype`` is wide enough for any exposure. ``counted`` promises
    a trigger counter with each. ``latency_s`` is the longest that one may take to arrive. ``period_ns`` is
    the laser period if the device measures it, and ``gate_ns`` the width of its gates if it is gated.
    A detector that is ``calibrated`` needs no timing calibration.

    It is deaf for ``readout_s`` after an exposure, and reports a time up to ``late_s`` after the true one.
    One that is not ``timed`` has no clock and cannot be armed: it gives each reading a ``latest_s``, and
    ``idle_s`` is how long ago it was last seen at work, and it ``went_on`` if it has taken exposures beyond
    its last sequence.
    """

    shape: tuple[int, ...]
    dtype: str = "uint16"
    counted: bool = False
    latency_s: float = 0.0
    simulated: bool = False
    bin_width_ns: float | None = None
    start_ns: float = 0.0
    period_ns: float | None = None
    gate_ns: float | None = None
    calibrated: bool = False
    readout_s: float = 0.0
    late_s: float = 0.0
    timed: bool = True
    idle_s: float = math.inf
    went_on: bool = True


@dataclass(frozen=True)
class Request:
    """Take ``triggers`` exposures, or go on until stopped if that is None.

    Unless the detectors are ``wired`` to one trigger, each must keep to ``fps`` by itself.
    """

    triggers: int | None
    fps: float
    exposure_ms: float
    wired: bool = True


@dataclass(frozen=True, eq=False)
class Reading:
    """One exposure, whose ``data`` the driver never touches again.

    ``time_s`` is when it began, since ``start``. ``counter`` numbers the triggers since ``start`` from 0,
    and skips those that were missed; if the detector is not ``counted``, it may number frames instead.
    ``exposure_ms`` is None if it was as requested. Where ``time_s`` is nominal, or taken from its arrival,
    ``latest_s`` is the time by which the exposure is known to have begun.
    """

    data: np.ndarray
    time_s: float
    counter: int | None = None
    exposure_ms: float | None = None
    readouts: int | None = None
    latest_s: float | None = None


class ExposureLost(FlimfuseError):
    """The detector took an exposure that it cannot deliver, and cannot go on."""


class Detector(Protocol):
    """A camera or a SPAD array. Its methods are never called from two threads at once.

    It keeps its own buffer, since ``read`` is not called while the exposure before is being written.
    """

    @property
    def info(self) -> DetectorInfo: ...

    @property
    def finished(self) -> bool:
        """Whether the sequence is over and its last exposure has been read."""

    def start(self, request: Request) -> None:
        """Arm for a new sequence, and return at once."""

    def read(self, timeout_s: float) -> Reading | None:
        """The next exposure, or None if none came in time. Raises FlimfuseError if the device has failed."""

    def stop(self) -> None:
        """Take no more exposures. Those already taken can still be read. May be called at any time."""

    def close(self) -> None:
        """Free the device."""
