"""The habits of lifetime maps from other programs: zeros for missing pixels, and picoseconds."""

import numpy as np

from flimfuse.core.errors import FlimfuseError

LONGEST_NS = 100.0  # no fluorescence lasts this long, and none that a camera can time is as many picoseconds
NEAR_ZERO = 0.2  # of the median
FEW = 0.1, 0.03  # values near zero are few if they are under these shares of the zeros and of the others


def lifetimes_ns(values: np.ndarray) -> np.ndarray:
    """A map that is known to hold lifetimes, with its exact zeros as NaN. Picoseconds are refused."""
    values = np.where(values == 0, np.float32(np.nan), values)
    known = values[np.isfinite(values)]
    if known.size and np.median(known) > LONGEST_NS:
        raise FlimfuseError(
            f"The lifetime map's median is {np.median(known):.4g}, which looks like picoseconds. "
            "Lifetimes are in nanoseconds: divide the map and its errors by 1,000."
        )
    return values


def zeros_stand_apart(values: np.ndarray) -> bool:
    """Whether a map of any quantity has exact zeros that its other values do not lead down to."""
    zeros = np.count_nonzero(values == 0)
    others = values[np.isfinite(values) & (values != 0)] if zeros else np.zeros(0)
    if not others.size or np.ptp(others.astype(np.float64)) == 0:
        return False
    near = np.count_nonzero(others < NEAR_ZERO * abs(np.median(others)))
    return bool(near < min(FEW[0] * zeros, FEW[1] * others.size))
