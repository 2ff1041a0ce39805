"""Which trigger each of one detector's exposures answered, from its counter checked against its times.

Counters count frames, so they give the least that the number can have grown. A time can be late but not
early, so it gives the most. A missed trigger then shows as a lateness of whole intervals that stays, while a
stall of the computer is made up by the exposures behind it.
"""

import math
from collections import deque
from dataclasses import dataclass
from itertools import pairwise

from flimfuse.acquisition.pairing import NAMES
from flimfuse.acquisition.rhythm import judge_rate
from flimfuse.storage.run.records import Exposure

ON_TIME = 0.25
"""In intervals: how far from its trigger an exposure may seem, and still count as punctual."""
_TOO_EARLY = 0.4
"""In intervals: an exposure that is earlier than this answered no trigger of the series."""
_EXACT = 0.15
"""In intervals: how punctual the exposures after a gap must be to prove it."""
_WITNESSES = 4
"""Punctual exposures in a row that show a steady rhythm. A stall's are bunched, and so cannot."""
_CLOCK_GAIN = 0.25
"""Follows a rate that is off by as much as is tolerated, to within half of ON_TIME."""
_LONGEST_STALL = 256
"""The most exposures that wait behind a late one."""


@dataclass(frozen=True)
class Numbered:
    """``time_s`` is the exposure's own, without its jitter. With a ``doubt``, ``number`` is a guess."""

    exposure: Exposure
    number: int
    time_s: float
    doubt: str | None = None


class Numberer:
    """Numbers the triggers from that of the first exposure or, if ``counted``, as the detector does.

    A detector that is not ``timed`` is taken at its counter's word.
    """

    def __init__(self, detector: str, interval_s: float, counted: bool = False, timed: bool = True) -> None:
        self._name, self._interval_s, self._counted, self._timed = NAMES[detector], interval_s, counted, timed
        self._waiting: deque[tuple[Exposure, int]] = deque()
        self._last: tuple[Exposure, int] | None = None
        self._origin_s: float | None = None
        self._missed, self._last_gap = 0, math.inf
        self._broken: str | None = None

    def add(self, exposure: Exposure) -> list[Numbered]:
        """The exposures whose numbers this one settles."""
        count = (exposure.counter or 0) if self._counted else 0
        if self._last:
            before, count = self._last
            count += max(1, (exposure.counter or 0) - (before.counter or 0))
        self._last = exposure, count
        if not self._timed:
            return [Numbered(exposure, count, exposure.reported_s)]
        self._waiting.append(self._last)
        return self._settle(closing=False)

    def close(self, complete: bool = False) -> list[Numbered]:
        """The rest. ``complete`` says that there are as many exposures as there were triggers."""
        return self._settle(closing=True, complete=complete and not self._missed)

    def _settle(self, closing: bool, complete: bool = False) -> list[Numbered]:
        if self._waiting and self._origin_s is None:
            self._lock_on(closing)
        out = []
        while self._waiting and self._origin_s is not None:
            late = [self._lateness(*item) for item in self._waiting]
            if late[0] < -_TOO_EARLY:
                self._broken = self._broken or "took more exposures than there were triggers"
            gap, fault = min(math.floor(each + ON_TIME) for each in late), self._broken
            if fault or complete or gap <= 0:
                gap = 0
            elif (
                not (stays := self._gap_stays(late, closing)) and not closing and len(late) <= _LONGEST_STALL
            ):
                break
            elif not stays or abs(late[0] - gap) > _EXACT:
                gap, fault = 0, "delivered this exposure too late to tell which trigger it answered"
            elif self._waiting[0][0].latest_s is not None and not self._is_rhythm(gap, late):
                fault = "missed a trigger, and has no clock to show if that was before this exposure or after"
            exposure, count = self._waiting.popleft()
            self._missed += gap
            self._last_gap = gap if count else math.inf
            if (error := late[0] - gap) < ON_TIME:
                self._origin_s += (error if error < -ON_TIME else _CLOCK_GAIN * error) * self._interval_s
            number, doubt = count + self._missed, fault and f"The {self._name} {fault}."
            out.append(Numbered(exposure, number, self._origin_s + number * self._interval_s, doubt))
        return out

    def _lateness(self, exposure: Exposure, count: int) -> float:
        """In intervals, if it missed no further trigger."""
        return (exposure.reported_s - (self._origin_s or 0.0)) / self._interval_s - count - self._missed

    def _is_rhythm(self, gap: int, late: list[float]) -> bool:
        """Whether the exposures on both sides are as far apart, as those of a camera that is deaf are.

        Otherwise this one may have been held up by the length of the gap, with the gap behind it.
        """
        after = round(late[1] - late[0]) if late[1:] else self._last_gap
        return gap <= min(self._last_gap, after) < math.inf

    def _gap_stays(self, late: list[float], closing: bool) -> bool:
        needed = min(_WITNESSES, max(len(late), 1 if self._missed else 2)) if closing else _WITNESSES
        return any(
            all(abs(each - round(each)) < _EXACT for each in row)
            and all(round(a) <= round(b) for a, b in pairwise(row))
            for row in (late[first : first + needed] for first in range(len(late) - needed + 1))
        )

    def _lock_on(self, closing: bool) -> None:
        """Find the triggers' times, once the exposures show that they follow them, or that they do not."""
        fps = judge_rate(
            list(self._waiting), self._interval_s, closing or len(self._waiting) > _LONGEST_STALL
        )
        if fps is None:
            return
        self._origin_s = self._first_origin_s()
        if fps != (planned := 1 / self._interval_s):
            self._broken = f"takes {fps:.3g} exposures a second, where acquisition.fps is {planned:.3g}"

    def _first_origin_s(self) -> float:
        """When trigger 0 fired: by the promptest exposure, unless those after a gap are prompter still."""
        late = [self._lateness(*item) for item in self._waiting]
        promptest = min(late)
        together, phase = max((sum((each - at) % 1 < ON_TIME for each in late), -at) for at in late)
        sooner = (promptest + phase) % 1
        return (promptest - (sooner if sooner < 0.5 and together >= _WITNESSES else 0)) * self._interval_s
