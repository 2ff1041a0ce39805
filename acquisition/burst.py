"""One sequence of both detectors, each drained to disk by a thread of its own."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from flimfuse.acquisition.drain import Drain
from flimfuse.acquisition.framing import NAMES
from flimfuse.acquisition.recent import RecentExposures
from flimfuse.acquisition.rig import Rig
from flimfuse.core.errors import FlimfuseError
from flimfuse.drivers.protocol import ExposureLost, Request
from flimfuse.storage.run.records import Burst, BurstEnd, Record

_EMPTY_BURSTS = 3
_STOPPED = "Recording was stopped between the two exposures."


class BurstTaker:
    """``commit`` puts a record in the journal; ``interrupted`` says when to end a burst early."""

    def __init__(
        self,
        rig: Rig,
        run: RecentExposures,
        commit: Callable[[Record], None],
        interrupted: Callable[[], bool],
    ) -> None:
        self._rig, self._run, self._commit, self._interrupted = rig, run, commit, interrupted
        self._origin = time.monotonic()
        self._drains: list[Drain] = []
        self._empty_bursts: Counter[str] = Counter()
        self._errors: list[FlimfuseError] = []

    @property
    def behind(self) -> bool:
        """Whether writing has fallen behind the detectors, so that all other work should wait."""
        return any(drain.behind for drain in self._drains)

    def clock_s(self) -> float:
        return time.monotonic() - self._origin

    def take(self, burst: Burst, request: Request) -> None:
        """Record a burst. After a failure, what the detectors still hold is recorded before it is raised."""
        detectors = self._rig.detectors.items()
        self._drains = drains = [Drain(*item, burst, request, self._run, self._origin) for item in detectors]
        self._commit(burst)
        if all(self._attempt(drain, drain.start) for drain in drains):
            with ThreadPoolExecutor(len(drains), "record") as pool:
                list(pool.map(lambda drain: self._attempt(drain, lambda: self._empty(drain)), drains))
        for drain in drains:
            self._attempt(drain, drain.detector.stop)
        cut = self._should_stop()
        self._commit(
            BurstEnd(
                triggers=max(drain.reached for drain in drains) if cut else request.triggers or 0,
                lost=any(isinstance(error, ExposureLost) for error in self._errors),
                cause=str(self._errors[0]) if self._errors else _STOPPED if cut else None,
            )
        )
        if self._errors:
            raise self._errors[0]

    def _should_stop(self) -> bool:
        return bool(self._errors) or self._interrupted()

    def _empty(self, drain: Drain) -> None:
        drain.run(self._commit, self._should_stop, self._rig.settings.acquisition.timeout_s)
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
