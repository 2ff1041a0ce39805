"""Detectors whose exposures come from a function, at the pace of a trigger made in software."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from flimfuse.drivers.protocol import DetectorInfo, Reading, Request

Source = Callable[[int, float, Request], Reading | None]
"""Makes the exposure for a trigger's number and time, both counted over all sequences.

None is a missed trigger.
"""

_LEAD = 2


class SoftwareTrigger:
    """One trigger line for the detectors wired to it. It starts when the last of them is armed.

    With ``real_time`` it fires by the clock, as hardware does. Otherwise it waits for the slowest detector,
    so that slow files or simulation cost time and no frames.
    """

    def __init__(self, real_time: bool = False) -> None:
        self.real_time = real_time
        self._changed = threading.Condition()
        self._taken: list[int] = []
        self._armed: set[int] = set()
        self._request = Request(0, 1.0, 1.0)
        self._limit = 0.0
        self.started = math.inf
        self._before = 0, 0.0
        self._holders, self._held_at, self._held_s = 0, 0.0, 0.0

    def connect(self) -> int:
        """Wire up another detector, and return its line."""
        self._taken.append(0)
        return len(self._taken) - 1

    def arm(self, line: int, request: Request) -> None:
        with self._changed:
            if not self._armed:
                self._before = self.place(max(self._taken))
                self._taken = [0] * len(self._taken)
                self._request, self._limit, self.started = request, request.triggers or math.inf, math.inf
            self._armed.add(line)
            if len(self._armed) == len(self._taken):
                self._armed, self.started, self._held_s = set(), time.perf_counter(), 0.0
                self._changed.notify_all()

    def halt(self) -> None:
        """Fire no more. Every detector still gets the triggers that have fired."""
        with self._changed:
            self._armed = set()
            self._limit = min(self._limit, max(*self._taken, self.fired() if self.real_time else 0))
            self._changed.notify_all()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Stop the clock, during work that hardware would not have to do."""
        with self._changed:
            self._held_at = self._now()
            self._holders += 1
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                if not self._holders:
                    self._held_s += time.perf_counter() - self._held_at

    def fired(self) -> int:
        """How many triggers the clock has brought in this sequence."""
        return int(min(self._limit, max(0.0, self._elapsed_s() * self._request.fps + 1)))

    def place(self, counter: int) -> tuple[int, float]:
        """A trigger's number and time, counted over all sequences."""
        return self._before[0] + counter, self._before[1] + counter / self._request.fps

    def finished(self, line: int) -> bool:
        return self._taken[line] >= self._limit

    def wait(self, line: int, timeout_s: float) -> int | None:
        """The counter of the line's next trigger, or None if it does not come in time."""
        deadline = time.perf_counter() + timeout_s
        with self._changed:
            while not self.finished(line):
                counter, now = self._taken[line], time.perf_counter()
                in_step = self.real_time or counter < min(self._taken) + _LEAD
                due_in_s = counter / self._request.fps - self._elapsed_s() if in_step else math.inf
                if due_in_s <= 0:
                    self._taken[line] += 1
                    self._changed.notify_all()
                    return counter
                if now >= deadline:
                    break
                self._changed.wait(min(due_in_s, deadline - now))
        return None

    def _now(self) -> float:
        return self._held_at if self._holders else time.perf_counter()

    def _elapsed_s(self) -> float:
        with self._changed:
            return self._now() - self.started - self._held_s


class PacedDetector:
    """A detector on a ``SoftwareTrigger``.

    In real time, it loses what waits unread beyond ``buffer`` exposures.
    """

    def __init__(
        self, info: DetectorInfo, source: Source, trigger: SoftwareTrigger, buffer: float = math.inf
    ) -> None:
        self.info = replace(info, counted=True)
        self._source, self._trigger, self._buffer = source, trigger, buffer
        self._line = trigger.connect()
        self._request = Request(0, 1.0, 1.0)

    @property
    def finished(self) -> bool:
        return self._trigger.finished(self._line)

    def start(self, request: Request) -> None:
        self._request = request
        self._trigger.arm(self._line, request)

    def read(self, timeout_s: float) -> Reading | None:
        while (counter := self._trigger.wait(self._line, timeout_s)) is not None:
            if self._trigger.real_time and self._trigger.fired() - counter > self._buffer:
                continue
            reading = self._source(*self._trigger.place(counter), self._request)
            if reading and (report := self._report(counter)):
                return replace(reading, time_s=report[0], counter=report[1])
        return None

    def stop(self) -> None:
        self._trigger.halt()

    def close(self) -> None:
        self.stop()

    def _report(self, trigger: int) -> tuple[float, int] | None:
        """The time and the counter of a trigger's exposure, or None if it is missed after all."""
        return trigger / self._request.fps, trigger
