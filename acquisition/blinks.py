"""The blinks of the shutter in one burst: what they have shown so far, and whether another would help."""

import math
from collections.abc import Mapping, Sequence

from flimfuse.acquisition.dips import find_dips
from flimfuse.acquisition.numbering import Numbered
from flimfuse.core.triggering import Triggering
from flimfuse.storage.run.records import Blink, Burst

Seen = Mapping[str, Sequence[Numbered]]
"""Each detector's exposures since the burst began."""

MOST_BLINKS = 3
_BLINK_TRIGGERS = 7
"""A blink needs this many triggers to be left, so that light is seen again after it."""
_LIT_BETWEEN = 2
"""Lit triggers after a blink before the next, which keep their dips apart."""
_PATIENCE = 16
"""In intervals: a detector that has not shown a blink so long after it never will."""


class Blinks:
    def __init__(self, burst: Burst, triggering: Triggering, seen: Seen) -> None:
        self._burst, self._triggering, self._seen = burst, triggering, seen
        self._dark_s: list[tuple[float, float]] = []
        self._dimmed: dict[str, set[int]] = {name: set() for name in seen}

    def __len__(self) -> int:
        return len(self._dark_s)

    def add(self, blink: Blink) -> None:
        self._dark_s.append((self._dark_s.pop()[0], blink.time_s) if blink.open else (blink.time_s, math.inf))

    def shown(self, detector: str) -> int:
        return len(find_dips(self._seen[detector]))

    def offsets(self) -> set[int]:
        """From the camera's numbers to the SPAD array's: those that every clear blink allows."""
        camera, spad = find_dips(self._seen["camera"]), find_dips(self._seen["spad"])
        if not len(camera) == len(spad) == len(self):
            return set()
        leeway = int(self._triggering.source == "software")  # with no wire, exposures do not begin together
        each = [ours.offsets(theirs, leeway) for ours, theirs in zip(camera, spad, strict=True)]
        return set.intersection(*filter(None, each)) if any(each) else set()

    def are_over(self) -> bool:
        """Whether both detectors have shown every blink, or have gone on for so long that they never will."""
        return not self or all(self.shown(name) == len(self) or self._long_after(name) for name in self._seen)

    def may_help(self) -> bool:
        """Whether there is room for another. It is of use only if both detectors showed those before it."""
        shown = all(self.shown(name) == len(self) for name in self._seen)
        return shown and len(self) < MOST_BLINKS and self._has_room(len(self._seen["camera"]))

    def may_begin(self, frames: int) -> bool:
        """Whether one could begin now that the camera has given so many ``frames``."""
        dips = find_dips(camera := self._seen["camera"])
        lit = camera[-1].number - dips[-1].dimmed.stop if dips else frames
        return len(dips) == len(self) and lit >= _LIT_BETWEEN and self._has_room(frames)

    def conclude(self) -> None:
        """Note which triggers were dimmed, before the exposures are paired off."""
        for name, seen in self._seen.items() if self else ():
            self._dimmed[name] = {number for dip in find_dips(seen) for number in dip.dimmed}

    def dimmed(self, pair: Mapping[str, Numbered]) -> bool:
        """By the light if the camera showed a blink, and otherwise by the clock."""
        if self._dimmed["camera"]:
            return any(each.number in self._dimmed[name] for name, each in pair.items())
        time_s, margin_s = pair["camera"].time_s, self._burst.interval_s
        return any(closed_s - margin_s < time_s < opened_s + margin_s for closed_s, opened_s in self._dark_s)

    def are_behind(self, frame: int) -> bool:
        """Whether the camera's frame of this number came after every blink that it showed."""
        return frame > max(self._dimmed["camera"], default=-1)

    def _has_room(self, frames: int) -> bool:
        left = (self._burst.triggers or math.inf) - frames
        return self._triggering.blinks is not None and left >= _BLINK_TRIGGERS

    def _long_after(self, detector: str) -> bool:
        seen, lag_s = self._seen[detector], self._triggering.lag_s[1] * (detector == "spad")
        return (
            bool(seen) and seen[-1].time_s > self._dark_s[-1][1] + lag_s + _PATIENCE * self._burst.interval_s
        )
