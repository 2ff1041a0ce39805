"""A blink of the shutter, as each detector saw it. Both see the same light, whatever their clocks say.

Exposures begin together but need not end together. So the edges of a blink are the first exposure that is
wholly dark, and the first that is wholly lit again: those are the same triggers on both detectors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np

from flimfuse.acquisition.numbering import Numbered

_WHOLLY = 0.15
"""An exposure within this share of the dip's depth of either level is wholly dark, or wholly lit."""
_CLEAR = 12
"""A dip is this many times deeper than the usual change between exposures, so that noise stays in _WHOLLY."""
_MOST_UNLIT = 0.9
"""A SPAD array has no offset, so in the dark it counts less than this share, even of a dim sample."""
_EVERY_ROW = 4
"""A sample of the rows measures the light well enough, in a fraction of the time."""


def light(data: np.ndarray) -> float:
    """How bright an exposure is, in its own units."""
    return float(data[::_EVERY_ROW].mean())


@dataclass(frozen=True)
class Edge:
    """``triggers`` may be the first after the light changed: more than one if some were missed.

    It is ``partial`` if the exposure before them caught the change.
    """

    triggers: range
    partial: bool

    def offsets(self, spad: "Edge") -> set[int]:
        """From the camera's numbers to the SPAD array's, whose longer exposure may hide a sliver of light."""
        grazed = self.partial and not spad.partial
        return {b - a for a in range(self.triggers.start - grazed, self.triggers.stop) for b in spad.triggers}


@dataclass(frozen=True)
class Dip:
    """One blink. The ``dimmed`` triggers lack some of their light."""

    closing: Edge
    opening: Edge
    dimmed: range

    def offsets(self, spad: "Dip", leeway: int = 0) -> set[int]:
        """Those that both edges allow, give or take ``leeway``."""
        closing, opening = self.closing.offsets(spad.closing), self.opening.offsets(spad.opening)
        return {offset for offset in opening if any(abs(offset - other) <= leeway for other in closing)}


def find_dips(exposures: Sequence[Numbered]) -> list[Dip]:
    """The blinks that are over, in one detector's exposures."""
    sure = [each for each in exposures if not each.doubt]
    levels = [each.exposure.light or 0.0 for each in sure]
    if not sure or (sure[0].exposure.detector == "spad" and min(levels) > _MOST_UNLIT * max(levels)):
        return []
    shares = _shares_of_light(levels)
    dips, closing, last_lit = [], None, None
    seen = list(zip((each.number for each in sure), shares, strict=False))
    for (before, then), (number, share) in pairwise(seen[:1] + seen):
        edge = Edge(range(before + 1, number + 1), partial=_WHOLLY <= then <= 1 - _WHOLLY)
        if share < _WHOLLY:
            closing = closing or edge
        elif share > 1 - _WHOLLY:
            if closing and last_lit is not None and number - last_lit > 2:  # one dim frame is no blink
                dips.append(Dip(closing, edge, range(last_lit + 1, number)))
            closing, last_lit = None, number
    return dips


def _shares_of_light(levels: list[float]) -> list[float]:
    """From 0 for the darkest to 1 for a lit one, or nothing if the two cannot be told from noise."""
    darkest, middle = min(levels), (min(levels) + max(levels)) / 2
    lit = sorted(level for level in levels if level >= middle)
    depth = lit[3 * len(lit) // 4] - darkest  # the lower ones may be partly dark
    changes = [abs(a - b) for a, b in pairwise(levels) if (a >= middle) == (b >= middle)]
    if not changes or depth <= _CLEAR * median(changes):
        return []
    return [(level - darkest) / depth for level in levels]
