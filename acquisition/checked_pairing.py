"""Pairs from detectors that share no count of the triggers. A pair is made only if it is shown right."""

import math
from collections import Counter, deque

from flimfuse.acquisition.blinks import Blinks
from flimfuse.acquisition.numbering import Numbered, Numberer
from flimfuse.acquisition.offset import Evidence
from flimfuse.acquisition.pairing import DETECTORS, Slot
from flimfuse.acquisition.slips import SlipWatch
from flimfuse.core.triggering import Triggering
from flimfuse.drivers.protocol import READOUT_S
from flimfuse.storage.run.records import Burst, Exposure

UNSETTLED = (
    "It cannot be shown which camera frame goes with which cube, so both are kept unpaired. Run `flimfuse "
    "calibrate latency` before the next run, and pair this one with `flimfuse process --pair-offset`."
)
BLINKED = "The shutter was blinked, to show which camera frame goes with which cube."
DEAF = "The camera missed this trigger, with too little time to read out. Shorten the exposure."
DRIFTED = "The two detectors' exposures drift apart, so they do not share a trigger."
_MOST_APART = 0.35
"""In intervals: how far the detectors' times may part, beyond what their clocks can explain."""
_CLOCK_ERROR = 1e-3
"""Quartz clocks agree five times better than this."""


class CheckedPairer:
    """Numbers each detector's exposures, holds them until their offset is settled, and then merges them."""

    def __init__(self, burst: Burst, triggering: Triggering) -> None:
        self._burst, self._triggering = burst, triggering
        self._numberers = {
            "camera": Numberer("camera", burst.interval_s, timed=triggering.source != "software"),
            "spad": Numberer("spad", burst.interval_s, triggering.counted, triggering.timed),
        }
        self._waiting: dict[str, deque[Numbered]] = {name: deque() for name in DETECTORS}
        self.blinks = Blinks(burst, triggering, self._waiting)
        self._evidence = Evidence(burst, triggering, self._waiting, self.blinks)
        self._given: Counter[str] = Counter()
        self._first_frame_s, self._due = math.inf, -1
        self._last_frame: Numbered | None = None
        self._offset = triggering.offset
        self._doubt: str | None = None
        self._apart: tuple[float, float] | None = None
        may_slip = not triggering.timed and triggering.source in ("camera", "external")
        self._slips = SlipWatch(burst.interval_s) if may_slip and triggering.offset is None else None

    @property
    def settled(self) -> bool:
        return self._offset is not None

    @property
    def wants_blink(self) -> bool:
        return self._offset is None and self._evidence.wants_blink(self._given["camera"], self._first_frame_s)

    def add(self, exposure: Exposure) -> list[Slot]:
        """The triggers that this exposure settles."""
        name = exposure.detector
        self._given[name] += 1
        if name == "camera":
            self._first_frame_s = min(self._first_frame_s, exposure.time_s)
            if self._triggering.source == "software":  # it is paced, and so numbered, by the computer's clock
                due = round((exposure.time_s - self._first_frame_s) / self._burst.interval_s)
                self._due = max(self._due + 1, due)
                exposure = exposure.model_copy(update={"counter": self._due})
        self._waiting[name] += self._numberers[name].add(exposure)
        self._settle(complete=False, closing=False)
        slots = []
        while self._offset is not None and all(self._waiting.values()):
            slots += self._take()
        return slots

    def close(self, spent: bool = False) -> list[Slot]:
        """All that is left. The source was ``spent`` if it was seen to fire no more."""
        answered = {self._given[name] for name in DETECTORS}
        complete = (spent or self._triggering.fires_only_as_told) and answered == {self._burst.triggers}
        for name in DETECTORS:
            self._waiting[name] += self._numberers[name].close(complete)
        self._settle(complete, closing=True)
        slots = []
        while any(self._waiting.values()):
            slots += self._take()
        return slots + (self._slips.close(complete) if self._slips else [])

    def _settle(self, complete: bool, closing: bool) -> None:
        if self._offset is None:
            self._offset = self._evidence.offset(complete, closing)
            if self._offset is None and self._evidence.exhausted(closing):
                self._offset, self._doubt = 0, UNSETTLED if all(self._waiting.values()) else None
            if self._offset is not None:
                self.blinks.conclude()

    def _take(self) -> list[Slot]:
        """Triggers count from the first that either detector could have answered."""
        offset = self._offset or 0
        before = {"camera": max(0, offset), "spad": max(0, -offset)}
        triggers = {name: queue[0].number + before[name] for name, queue in self._waiting.items() if queue}
        trigger = min(triggers.values())
        taken = {name: self._waiting[name].popleft() for name in triggers if triggers[name] == trigger}
        doubt = next((each.doubt for each in taken.values() if each.doubt), self._doubt)
        if len(taken) == len(DETECTORS):
            doubt = doubt or (BLINKED if self.blinks.dimmed(taken) else self._drifted(taken))
        elif "spad" in taken:
            doubt = doubt or self._deaf(trigger - before["camera"])
        self._last_frame = taken.get("camera", self._last_frame)
        slot = Slot(trigger, {name: each.exposure for name, each in taken.items()}, doubt)
        if not self._slips:
            return [slot]
        if doubt or len(taken) < len(DETECTORS):
            return self._slips.add(slot, None, can_clear=False)
        lag_s = taken["spad"].time_s - taken["camera"].time_s
        return self._slips.add(slot, lag_s, self.blinks.are_behind(taken["camera"].number))

    def _deaf(self, number: int) -> str | None:
        """Whether the camera missed this trigger for being busy with the one before."""
        if not self._last_frame or self._last_frame.doubt or self._triggering.source == "software":
            return None
        busy_s = (self._last_frame.exposure.exposure_ms or 0.0) / 1000 + READOUT_S
        return DEAF if busy_s > (number - self._last_frame.number) * self._burst.interval_s else None

    def _drifted(self, pair: dict[str, Numbered]) -> str | None:
        """Follows the difference of the two times, no faster than two clocks can drift."""
        if not self._triggering.timed or self._triggering.source == "software":
            return None
        now_s = pair["camera"].time_s
        apart_s = pair["spad"].time_s - now_s
        then_s, usual_s = self._apart or (now_s, apart_s)
        most_s = _CLOCK_ERROR * abs(now_s - then_s)
        self._apart = now_s, min(max(apart_s, usual_s - most_s), usual_s + most_s)
        return DRIFTED if abs(apart_s - usual_s) > _MOST_APART * self._burst.interval_s else None
