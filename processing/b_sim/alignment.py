"""Checking supplied fringes against the frames."""

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.b_sim.fringes import Fringes
from flimfuse.processing.b_sim.search import LEAST_DEPTH, SIGNIFICANT, Search, half_pixel

_LEAST_TURN = np.radians(10)
_FAINT = 0.3  # of the stated depth


def align_fringes(search: Search, fringes: Fringes) -> tuple[Fringes, float]:
    """The fringes, and the attenuation that goes with them.

    A carrier's phases are turned together where the frames clearly ask for it: patterns that were calibrated
    on another day, or drawn with another origin, are often tens of degrees off.
    """
    weights, seen = fringes.weights.copy(), []
    for index, (k, doubled) in enumerate(zip(fringes.carriers, fringes.doubled, strict=True)):
        frames = np.flatnonzero(np.abs(weights[:, index]) > LEAST_DEPTH)
        if len(frames) < 3:
            continue
        band, stated = search.band(frames, k, doubled), weights[frames, index] * half_pixel(k) / 2

        size, error = band.match().along(stated)
        shown = abs(size) / error
        doubtful = not doubled and (shown < SIGNIFICANT or abs(size) < _FAINT)
        if doubtful and search.carriers(frames)[:, 3].max(initial=0) > max(2 * shown, SIGNIFICANT + 1):
            raise FlimfuseError(
                f"The patterns do not fit the frames: frames {', '.join(map(str, frames))} show other "
                "fringes. Check the patterns' order and orientation."
            )
        if shown > SIGNIFICANT:
            centred = stated - stated.mean()
            seen.append((band, centred / np.abs(centred).max()))
            if abs(np.angle(size)) > max(4 / shown, _LEAST_TURN):
                weights[:, index] *= size / abs(size)
    return Fringes(fringes.carriers, weights), search.attenuation(seen)
