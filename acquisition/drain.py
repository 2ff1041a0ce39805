"""One detector's exposures in one burst, from its buffer to the disk."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait

from flimfuse.acquisition.dips import light
from flimfuse.acquisition.pairing import NAMES
from flimfuse.acquisition.recent import RecentExposures
from flimfuse.core.errors import FlimfuseError
from flimfuse.drivers.protocol import Detector, ExposureLost, Reading, Request
from flimfuse.storage.run.raw_writer import Write
from flimfuse.storage.run.records import Burst, Exposure, Record

TOLERATED = 2
"""Triggers at the end of a burst that a detector may miss without counting as dead."""
_POLL_S, _WRITE_POLL_S = 0.05, 0.01
_WRITES_AT_ONCE = 4
_LATE_S, _RESPITE_S = 0.25, 0.15


class Drain:
    """``reached`` counts the triggers that the detector has answered or is known to have skipped."""

    def __init__(
        self,
        name: str,
        detector: Detector,
        burst: Burst,
        request: Request,
        run: RecentExposures,
        origin: float,
    ) -> None:
        self.name, self.detector = name, detector
        self._burst, self._request, self._run, self._origin = burst, request, run, origin
        self.reached = 0
        self.started_s = self._newest_s = 0.0
        self.measures_light = bool(burst.triggering and burst.triggering.blinks is not None)
        self._counted = detector.info.counted and burst.pair_by != "time"
        self._writing: deque[tuple[Write, Exposure]] = deque()
        self._least_delay_s, self._held_up_at = math.inf, -math.inf

    @property
    def behind(self) -> bool:
        """Whether exposures are piling up in the detector's buffer, for want of the disk."""
        return time.perf_counter() - self._held_up_at < _RESPITE_S

    def start(self) -> None:
        self.started_s = time.perf_counter() - self._origin
        self.detector.start(self._request)

    def run(
        self, commit: Callable[[Record], None], should_stop: Callable[[], bool], timeout_s: float
    ) -> None:
        """Record until the sequence ends.

        While there is a queue, writes overlap; they are committed in order.
        """
        detector, wanted, interval_s = (
            self.detector,
            self._request.triggers or math.inf,
            self._burst.interval_s,
        )
        patience_s = timeout_s + detector.info.latency_s + 2 * interval_s
        heard, stopped = time.perf_counter(), False
        try:
            while not detector.finished and self.reached < wanted:
                if not stopped and should_stop():
                    detector.stop()
                    stopped = True
                asked = time.perf_counter()
                reading = detector.read(0.0 if self._writing else _POLL_S)
                if reading:
                    self._write(reading)
                elif self._writing:
                    wait([self._writing[0][0].future], _WRITE_POLL_S)
                elif asked - heard > patience_s:
                    passed = self._newest_s / interval_s + 1 if self.reached else 0
                    if stopped or wanted - max(self.reached, passed) <= TOLERATED:
                        break
                    raise FlimfuseError(
                        f"The {NAMES[self.name]} sent nothing for {patience_s:.0f} s. "
                        "Check its trigger and its connection."
                    )
                if reading or self._writing:
                    self._settle(commit, _WRITES_AT_ONCE - 1)
                    heard = time.perf_counter()
        finally:
            self._settle(commit, 0)

    def _settle(self, commit: Callable[[Record], None], leave: int) -> None:
        """Commit the writes that are done, and wait for more until only ``leave`` are left."""
        while self._writing and (len(self._writing) > leave or self._writing[0][0].done()):
            write, record = self._writing.popleft()
            try:
                write.wait()
                commit(record)
            except FlimfuseError:
                self._writing.clear()  # nothing may be committed beyond a hole
                raise

    def _write(self, reading: Reading) -> None:
        trigger, wanted = self._trigger_of(reading), self._request.triggers or math.inf
        self.reached = int(min(trigger + 1, wanted))
        if trigger >= wanted and self._counted:
            return  # it missed a trigger, and so ran on beyond the plan
        exposure_ms = self._request.exposure_ms if reading.exposure_ms is None else reading.exposure_ms
        self._newest_s = reading.time_s if reading.latest_s is None else reading.latest_s
        write = self._run.start_exposure(self.name, reading.data)
        record = Exposure(
            detector=self.name,
            index=write.index,
            burst=self._burst.number,
            counter=reading.counter,
            time_s=self.started_s + reading.time_s,
            arrival_s=time.perf_counter() - self._origin,
            exposure_ms=None if math.isnan(exposure_ms) else exposure_ms,
            readouts=reading.readouts,
            stage_um=self._burst.stage_um,
            latest_s=None if reading.latest_s is None else self.started_s + reading.latest_s,
            light=light(reading.data) if self.measures_light else None,
        )
        self._writing.append((write, record))
        delay_s = record.arrival_s - record.time_s
        self._least_delay_s = min(self._least_delay_s, delay_s)
        if len(self._writing) >= _WRITES_AT_ONCE and delay_s > self._least_delay_s + _LATE_S:
            self._held_up_at = time.perf_counter()

    def _trigger_of(self, reading: Reading) -> int:
        if not self._counted:
            return self.reached
        fired = (time.perf_counter() - self._origin - self.started_s) / self._burst.interval_s
        if reading.counter is None or not self.reached <= reading.counter <= 2 * fired + 100:
            raise ExposureLost(
                f"The {NAMES[self.name]}'s trigger counter gave {reading.counter} where {self.reached} was "
                "due, so its exposures cannot be paired. It must count from 0 at each start."
            )
        return reading.counter
