"""One sequence of both detectors, each drained to disk by a thread of its own."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from flimfuse.acquisition.drain import Drain
from flimfuse.acquisition.pairing import NAMES
from flimfuse.acquisition.recent import RecentExposures
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.triggering import is_spent
from flimfuse.acquisition.unrecorded import camera_needs, readings
from flimfuse.core.errors import FlimfuseError
from flimfuse.drivers.protocol import ExposureLost, Request
from flimfuse.storage.run.records import Blink, Burst, BurstEnd, Record

_EMPTY_BURSTS = 3
_STOPPED = "Recording was stopped between the two exposures."
_POLL_S = 0.01
_DARK_FRAMES = 3
"""Camera frames to wait for in a blink. The first may be partly lit, and the second may be under way."""


class BurstTaker:
    """``commit`` puts a record in the journal; ``interrupted`` says when to end a burst early.

    ``begin_blink`` says whether the pairing needs a blink of the shutter, and if so commits its beginning.
    Once it is ``settled``, it needs none.
    """

    def __init__(
        self,
        rig: Rig,
        run: RecentExposures,
        commit: Callable[[Record], None],
        interrupted: Callable[[], bool],
        begin_blink: Callable[[], bool],
        settled: Callable[[], bool],
    ) -> None:
        self._begin_blink, self._settled = begin_blink, settled
        self._rig, self._run, self._commit, self._interrupted = rig, run, commit, interrupted
        self._origin = time.perf_counter()
        self._drains: list[Drain] = []
        self._empty_bursts: Counter[str] = Counter()
        self._errors: list[FlimfuseError] = []

    @property
    def behind(self) -> bool:
        """Whether writing has fallen behind the detectors, so that all other work should wait."""
        return any(drain.behind for drain in self._drains)

    def clock_s(self) -> float:
        return time.perf_counter() - self._origin

    def take(self, burst: Burst, request: Request) -> None:
        """Record a burst. After a failure, what the detectors still hold is recorded before it is raised."""
        detectors = (camera_needs(self._rig) if burst.camera_only else self._rig.detectors).items()
        self._drains = drains = [Drain(*item, burst, request, self._run, self._origin) for item in detectors]
        try:
            armed = all(self._attempt(drain, drain.start) for drain in drains)
            self._commit(self._as_armed(burst))
            if armed:
                with ThreadPoolExecutor(len(drains), "record") as pool:
                    jobs = [
                        pool.submit(self._attempt, each, partial(self._empty, each, burst, request))
                        for each in drains
                    ]
                    if drains[0].measures_light:
                        self._blink_when_needed(jobs, burst.interval_s)
        finally:
            for drain in drains:
                self._attempt(drain, drain.detector.stop)
        cut = self._should_stop()
        self._commit(
            BurstEnd(
                triggers=max(drain.reached for drain in drains) if cut else request.triggers or 0,
                lost=any(isinstance(error, ExposureLost) for error in self._errors),
                spent=not cut and self._needs_the_count(burst) and is_spent(self._rig, request),
                cause=str(self._errors[0]) if self._errors else _STOPPED if cut else None,
            )
        )
        if self._errors:
            raise self._errors[0]

    def _needs_the_count(self, burst: Burst) -> bool:
        """Whether the offset is still open, and the times alone cannot settle it."""
        known = burst.triggering
        if not (known and known.may_be_spent) or self._settled():
            return False
        return known.lag_s[1] - known.lag_s[0] > burst.interval_s / 2

    def _as_armed(self, burst: Burst) -> Burst:
        """With the earliest time of a trigger. A detector that is the source is armed last."""
        if not burst.triggering:
            return burst
        first = self._drains[0 if burst.triggering.source == "external" else -1]
        return burst.changed(triggering=burst.triggering.changed(start_s=first.started_s))

    def _blink_when_needed(self, jobs: list[Future[bool]], interval_s: float) -> None:
        """Reopening half an interval out of step keeps the two edges from both grazing an exposure."""
        camera = next(drain for drain in self._drains if drain.name == "camera")
        try:
            while not self._settled() and wait(jobs, _POLL_S).not_done:
                if not self._should_stop() and self._begin_blink():
                    self._rig.microscope.set_shutter(False)
                    enough = camera.reached + _DARK_FRAMES
                    while camera.reached < enough and wait(jobs, _POLL_S).not_done:
                        pass
                    if wait(jobs, interval_s / 2).not_done:
                        reopening = Blink(time_s=self.clock_s(), open=True)
                        self._rig.microscope.set_shutter(True)
                        self._commit(reopening)
        except FlimfuseError as error:
            self._errors.append(error)
        for drain in self._drains:
            drain.measures_light = False

    def _should_stop(self) -> bool:
        return bool(self._errors) or self._interrupted()

    def _empty(self, drain: Drain, burst: Burst, request: Request) -> None:
        timeout_s = self._rig.settings.acquisition.timeout_s
        if burst.camera_only and drain.name == "spad":
            for _ in readings(drain.detector, request, self._should_stop, timeout_s):
                pass
            return
        drain.run(self._commit, self._should_stop, timeout_s)
        silent = not (drain.reached or self._should_stop())
        self._empty_bursts[drain.name] = self._empty_bursts[drain.name] + 1 if silent else 0
        if self._empty_bursts[drain.name] >= _EMPTY_BURSTS:
            raise FlimfuseError(f"The {NAMES[drain.name]} sent nothing for {_EMPTY_BURSTS} shots in a row.")

    def _attempt(self, drain: Drain, action: Callable[[], None]) -> bool:
        try:
            action()
        except Exception as error:  # a driver is other people's code
            unknown = FlimfuseError(f"The {NAMES[drain.name]} failed: {error!r}")
            self._errors.append(error if isinstance(error, FlimfuseError) else unknown)
            with suppress(Exception):
                drain.detector.stop()
            return False
        return True
