"""Which of the SPAD array's triggers the camera's first exposure belongs to.

Either detector may have started late, so this has to be shown: by the times if they allow only one answer,
by the order of arming if no trigger can have come between, and otherwise by a blink of the shutter.
"""

import math
from itertools import islice

from flimfuse.acquisition.blinks import Blinks, Seen
from flimfuse.core.triggering import Triggering
from flimfuse.storage.run.records import Burst

_SLACK = 0.1
"""In intervals: allowed beyond the range of the lag. Without a wire the phases are free, so it is a half."""
_JITTER_S = 0.005
"""Of a file's time on the disk, and of the polling for a frame."""
_SURELY_LATE_S = 0.25
"""An offset this long is a late start. A shorter one may be a latency, unless that has been measured."""
_WIDE_LAG = 3
"""In intervals: a range of the lag that cannot single out an offset."""
_FIRST_FEW, _FAIR_LOOK = 5, 16
"""The fewest and the most of a detector's exposures in which to look for the promptest."""
_SHORT_S, _MOST_HELD = 10.0, 1000
"""A burst is counted to its end rather than blinked if it is this short and its lag is wide, or has no
shutter and this few triggers."""


class Evidence:
    """All that speaks for an offset."""

    def __init__(self, burst: Burst, triggering: Triggering, seen: Seen, blinks: Blinks) -> None:
        self._burst, self._triggering, self._seen, self._blinks = burst, triggering, seen, blinks
        self._wide = triggering.lag_s[1] - triggering.lag_s[0] > _WIDE_LAG * burst.interval_s

    def offset(self, complete: bool, closing: bool) -> int | None:
        """The offset, once it is shown. ``complete`` says that both answered every trigger."""
        blinks = self._blinks
        if not self._both_heard(closing) or len(blinks) < (self._triggering.blinks or 0):
            return None
        by_time = self._by_time()
        if blinks:
            found = blinks.offsets()
            if len(found := found & set(by_time) if len(found) > 1 else found) == 1:
                return found.pop()
            if 0 in found and self._prompt():  # a camera that misses triggers leaves a blink two answers
                return 0
            if blinks.shown("camera") or not (closing or blinks.are_over()):
                return None
        if complete:
            return 0
        if len(by_time) == 1 and self._needs_no_latency(by_time[0]):
            return by_time[0]
        return 0 if 0 in by_time and self._by_order(last_resort=closing or self._in_vain()) else None

    def exhausted(self, closing: bool) -> bool:
        """Whether nothing more can be learnt."""
        return closing or (self._in_vain() and not self._may_be_spent())

    def _in_vain(self) -> bool:
        """Whether the times and the light have said all that they can."""
        if self._counting():
            return False
        looked = all(len(seen) >= _FAIR_LOOK for seen in self._seen.values())
        return looked and self._blinks.are_over() and not self._blinks.may_help()

    def wants_blink(self, frames: int, first_s: float) -> bool:
        """Whether to blink now. The camera has given ``frames`` exposures, the first at ``first_s``."""
        triggering, blinks = self._triggering, self._blinks
        if not blinks.may_begin(frames):
            return False
        if len(blinks) < (triggering.blinks or 0):
            return triggering.source == "spad" or bool(self._seen["spad"])
        if self._counting() or not blinks.may_help():
            return False
        hopeless = self._wide and (triggering.running or not self._soon(first_s))
        return self._both_heard(closing=False) or (hopeless and triggering.source == "spad")

    def _both_heard(self, closing: bool) -> bool:
        enough = 1 if closing or self._triggering.timed else _FIRST_FEW
        return bool(self._seen["camera"]) and len(self._seen["spad"]) >= enough

    def _began_s(self, detector: str) -> float:
        """The time of a detector's trigger 0, by the promptest of its first exposures."""
        first = islice(self._seen[detector], _FAIR_LOOK)
        return min(each.time_s - each.number * self._burst.interval_s for each in first)

    def _by_time(self) -> range:
        """The offsets that the lag allows. A detector that the other triggers cannot be the first."""
        source, interval_s = self._triggering.source, self._burst.interval_s
        lead_s = self._began_s("spad") - self._began_s("camera")
        low, high = ((lag_s - lead_s) / interval_s for lag_s in self._triggering.lag_s)
        if source == "software" and high - low < 1:
            low = high = (low + high) / 2
        slack = 0.5 if source == "software" else _SLACK
        first, last = math.ceil(low - slack), math.floor(high + slack)
        if source == "spad" and not self._triggering.running:
            first = max(first, 0)
        return range(first, (min(last, 0) if source == "camera" else last) + 1)

    def _needs_no_latency(self, offset: int) -> bool:
        """Whether the times may be believed, though a detector might be slower than is usual."""
        return self._triggering.measured or not 0 < abs(offset) * self._burst.interval_s < _SURELY_LATE_S

    def _soon(self, time_s: float) -> bool:
        """Whether an exposure came so soon after arming that no trigger can have gone before it."""
        return time_s < self._triggering.start_s + self._burst.interval_s

    def _by_order(self, last_resort: bool) -> bool:
        """Whether the first exposures are a pair, because whoever follows the trigger was armed in time.

        A detector that cannot be armed may have begun earlier, and only seem to deliver with the other. That
        takes a coincidence, and is believed only where nothing could rule it out.
        """
        triggering = self._triggering
        if triggering.running:
            return False
        if self._prompt() and triggering.armed:
            return True
        if self._has_better_ways():
            return False
        no_light = triggering.blinks is None or bool(self._blinks)
        by_files = triggering.source != "spad" and self._followed_soon()
        return self._prompt() or (last_resort and (by_files or (no_light and self._together())))

    def _prompt(self) -> bool:
        triggering = self._triggering
        return not triggering.running and self._followed_soon() and (triggering.armed or self._together())

    def _followed_soon(self) -> bool:
        followers = {"spad": ["camera"], "external": ["camera", "spad"]}.get(
            self._triggering.source, ["spad"]
        )
        return all(self._soon(self._began_s(name)) for name in followers)

    def _together(self) -> bool:
        return -_JITTER_S < self._began_s("spad") - self._began_s("camera") < self._burst.interval_s

    def _has_better_ways(self) -> bool:
        """With a shutter there are blinks and measured latencies, unless it fails to cut the light.

        With no wire, pairs are only near each other anyway, and a short burst cannot spare the frames.
        """
        if self._triggering.source == "software" and self._length_s() <= _SHORT_S:
            return False
        return self._blinks.may_help() if self._blinks else self._triggering.blinks is not None

    def _length_s(self) -> float:
        return (self._burst.triggers or math.inf) * self._burst.interval_s

    def _may_be_spent(self) -> bool:
        """Whether the end may yet show that a source which cannot be told fired only the planned triggers."""
        return self._triggering.may_be_spent and (self._burst.triggers or math.inf) <= _MOST_HELD

    def _counting(self) -> bool:
        """Whether it is best to wait for the end, and see if both answered every trigger."""
        triggering, triggers = self._triggering, self._burst.triggers or math.inf
        if not triggering.fires_only_as_told or triggers > _MOST_HELD:
            return False
        return triggering.blinks is None or (self._wide and self._length_s() <= _SHORT_S)
