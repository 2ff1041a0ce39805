"""Whether a SPAD array with no clock has missed a trigger without skipping a number.

From such a slip on, every cube would go with the frame before its own, and so come an interval later than
usual. A stall makes cubes late too, but is made up. So a late pair waits for a prompt one, which clears it.
"""

import math
from collections import deque
from dataclasses import replace

from flimfuse.acquisition.pairing import Slot

SLIPPED = (
    "The SPAD array's files fell behind and did not catch up, so it may have missed a trigger. If not, "
    "pair the run with `flimfuse process --pair-offset`."
)
_PROMPT = 0.5
"""In intervals: a cube that is less late than this, beyond the usual lag, follows no slip."""
_CREEP_GAIN = 0.25
"""The usual lag drops at once, and rises by this share of a prompt cube's lateness, as a backlog does."""
_MOST_HELD = 1000
"""Triggers that wait for a prompt pair, which bounds how long results are held up."""


class SlipWatch:
    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._usual_s = interval_s, math.inf
        self._held: deque[Slot] = deque()

    def add(self, slot: Slot, lag_s: float | None, can_clear: bool) -> list[Slot]:
        """The slots that are settled. One that comes before the offset was shown cannot clear others."""
        self._held.append(slot)
        if lag_s is not None and lag_s < self._usual_s + _PROMPT * self._interval_s:
            self._usual_s = min(lag_s, (1 - _CREEP_GAIN) * self._usual_s + _CREEP_GAIN * lag_s)
            if can_clear:
                return self.close(cleared=True)
        return [_doubted(self._held.popleft())] if len(self._held) > _MOST_HELD else []

    def close(self, cleared: bool) -> list[Slot]:
        """Those that still wait. They are ``cleared`` if there was a cube for every trigger."""
        held, self._held = self._held, deque()
        return [slot if cleared else _doubted(slot) for slot in held]


def _doubted(slot: Slot) -> Slot:
    return replace(slot, doubt=slot.doubt or SLIPPED) if len(slot.exposures) > 1 else slot
