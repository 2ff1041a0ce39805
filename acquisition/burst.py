"""One sequence of both detectors, each drained to disk by a thread of its own."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from flimfuse.acquisition.framing import NAMES
from flimfuse.acquisition.rig import Rig
from flimfuse.core.errors import FlimfuseError
from flimfuse.drivers.protocol import Detector, ExposureLost, Reading, Request
from flimfuse.storage.records import Burst, BurstEnd, Exposure, Record
from flimfuse.storage.writer import RunWriter

_POLL_S = 0.05
_TOLERATED = 2
"""Triggers at the end of a burst, and whole bursts in a row, that a detector may miss without counting as dead."""


@dataclass
class _Drain:
    """One detector's progress. ``reached`` counts the triggers that it has answered or skipped."""

    name: str
    detector: Detector
    started_s: float = 0.0
    first_s: float | None = None
    reached: int = 0


class BurstTaker:
    """``commit`` puts a record in the journal; ``interrupted`` says when to end a burst early."""

    def __init__(
        self, rig: Rig, run: RunWriter, commit: Callable[[Record], None], interrupted: Callable[[], bool]
    ) -> None:
        self._rig, self._run, self._commit, self._interrupted = rig, run, commit, interrupted
        self._origin = time.monotonic()
        self._empty_bursts: Counter[str] = Counter()
        self._errors: list[FlimfuseError] = []
        self._failed = threading.Event()

    def clock_s(self) -> float:
        return time.monotonic() - self._origin

    def take(self, burst: Burst, request: Request) -> None:
        """Record a burst. If anything fails, what the detectors still hold is recorded before the error is raised."""
        drains = [_Drain(name, detector) for name, detector in self._rig.detectors.items()]
        self._commit(burst)
        try:
            for drain in drains:
                drain.started_s = self.clock_s()
                drain.detector.start(request)
        except Exception as error:
            self._fail(drain, error)
        else:
            with ThreadPoolExecutor(len(drains), "record") as pool:
                list(pool.map(lambda drain: self._guarded(drain, burst, request), drains))
        for drain in drains:
            with suppress(Exception):  # the first error is the one to report
                drain.detector.stop()
        cut = bool(self._errors) or self._interrupted()
        triggers = max(drain.reached for drain in drains) if cut else request.triggers or 0
        cause = (
            str(self._errors[0])
            if self._errors
            else "Recording was stopped between the two exposures."
            if cut
            else None
        )
        lost = any(isinstance(error, ExposureLost) for error in self._errors)
        self._commit(BurstEnd(triggers=triggers, lost=lost, cause=cause))
        if self._errors:
            raise self._errors[0]

    def _guarded(self, drain: _Drain, burst: Burst, request: Request) -> None:
        try:
            self._drain(drain, burst, request)
        except Exception as error:
            self._fail(drain, error)
            with suppress(Exception):
                drain.detector.stop()

    def _fail(self, drain: _Drain, error: Exception) -> None:
        unknown = FlimfuseError(f"The {NAMES[drain.name]} failed: {error!r}")
        self._errors.append(error if isinstance(error, FlimfuseError) else unknown)
        self._failed.set()

    def _drain(self, drain: _Drain, burst: Burst, request: Request) -> None:
        detector, wanted = drain.detector, request.triggers or math.inf
        patience_s = self._rig.settings.acquisition.timeout_s + detector.info.latency_s + 2 * burst.interval_s
        heard, stopped = time.monotonic(), False
        while not detector.finished and drain.reached < wanted:
            if not stopped and (self._failed.is_set() or self._interrupted()):
                detector.stop()
                stopped = True
            if reading := detector.read(_POLL_S):
                self._record(drain, reading, burst, request)
                heard = time.monotonic()
            elif time.monotonic() - heard > patience_s:
                if stopped or wanted - drain.reached <= _TOLERATED:
                    break
                raise FlimfuseError(
                    f"The {NAMES[drain.name]} sent nothing for {patience_s:.0f} s. Check its trigger and its connection."
                )
        self._empty_bursts[drain.name] = 0 if drain.reached or stopped else self._empty_bursts[drain.name] + 1
        if self._empty_bursts[drain.name] > _TOLERATED:
            raise FlimfuseError(f"The {NAMES[drain.name]} sent nothing for {_TOLERATED + 1} shots in a row.")

    def _record(self, drain: _Drain, reading: Reading, burst: Burst, request: Request) -> None:
        arrival_s = self.clock_s()
        drain.first_s = reading.time_s if drain.first_s is None else drain.first_s
        if burst.pair_by == "counter":
            if reading.counter is None or reading.counter < drain.reached:
                raise ExposureLost(
                    f"The {NAMES[drain.name]}'s trigger counter gave {reading.counter} where at least "
                    f"{drain.reached} was due, so its exposures can no longer be paired."
                )
            trigger = reading.counter
        elif burst.pair_by == "trigger-time":
            trigger = max(drain.reached, round((reading.time_s - drain.first_s) / burst.interval_s))
        else:
            trigger = drain.reached
        if request.triggers and trigger >= request.triggers and burst.pair_by == "counter":
            if not drain.reached and trigger > request.triggers + _TOLERATED:
                raise FlimfuseError(
                    f"The {NAMES[drain.name]}'s trigger counter starts at {trigger}, not at 0."
                )
            drain.reached = request.triggers  # it missed one, and ran on beyond the plan
            return
        drain.reached = min(trigger + 1, request.triggers or trigger + 1)
        exposure_ms = request.exposure_ms if reading.exposure_ms is None else reading.exposure_ms
        self._commit(
            Exposure(
                detector=drain.name,
                index=self._run.write_exposure(drain.name, reading.data),
                burst=burst.number,
                counter=reading.counter,
                time_s=drain.started_s + reading.time_s,
                arrival_s=arrival_s,
                exposure_ms=None if math.isnan(exposure_ms) else exposure_ms,
                readouts=reading.readouts,
                stage_um=burst.stage_um,
            )
        )
