"""Which camera frame goes with which cube: by a shared count or by time, never by order of arrival."""

from collections import deque
from dataclasses import dataclass

from flimfuse.storage.run.records import Burst, Exposure

NAMES = {"camera": "camera", "spad": "SPAD array"}
DETECTORS = tuple(NAMES)
_CLOCK_GAIN = 0.05


@dataclass(frozen=True)
class Slot:
    """One trigger, and the exposures that it gave: both, or one. With a ``doubt``, they are no pair."""

    trigger: int
    exposures: dict[str, Exposure]
    doubt: str | None = None


class Pairer:
    """Merges the two detectors' exposures in one burst. The result does not depend on how they interleave.

    Two times match if they lie within half an interval. Runs of formats 1 and 2 may say ``trigger-time``:
    there a steady difference between the times is an error of the clocks, and is followed as it drifts.
    """

    def __init__(self, burst: Burst) -> None:
        self._burst = burst
        self._waiting: dict[str, deque[Exposure]] = {name: deque() for name in DETECTORS}
        self._offset_s = 0.0
        self._pairs = 0
        self._last: tuple[int, float] | None = None

    def add(self, exposure: Exposure) -> list[Slot]:
        """The triggers that this exposure settles."""
        self._waiting[exposure.detector].append(exposure)
        if self._burst.camera_only:
            return self.close()
        slots = []
        while all(self._waiting.values()):
            lead = self._place(self._waiting["spad"][0]) - self._place(self._waiting["camera"][0])
            slots.append(self._take(DETECTORS if abs(lead) < 0.5 else ("camera",) if lead > 0 else ("spad",)))
            if abs(lead) < 0.5 and self._burst.pair_by == "trigger-time":
                self._pairs += 1
                self._offset_s += max(_CLOCK_GAIN, 1 / self._pairs) * lead * self._burst.interval_s
        return slots

    def close(self) -> list[Slot]:
        """The exposures whose partners will never come."""
        return [self._take((name,)) for name, queue in self._waiting.items() for _ in range(len(queue))]

    def _place(self, exposure: Exposure) -> float:
        """In trigger intervals, on the camera's clock."""
        if self._burst.pair_by == "counter" and exposure.counter is not None:
            return exposure.counter
        return (exposure.time_s - self._offset_s * (exposure.detector == "spad")) / self._burst.interval_s

    def _take(self, detectors: tuple[str, ...]) -> Slot:
        exposures = {name: self._waiting[name].popleft() for name in detectors}
        place = self._place(exposures[detectors[0]])
        if self._burst.pair_by == "counter":
            trigger = int(place)
        elif self._last is None:
            trigger = 0
        else:  # only a shared trigger is regular enough to show that both detectors missed it
            steps = round(place - self._last[1]) if self._burst.pair_by == "trigger-time" else 1
            trigger = self._last[0] + max(1, steps)
        self._last = trigger, place
        return Slot(trigger, exposures)
