"""One exposure of a SPAD array."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.core.checks import checked_counts, checked_timing, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import spans

_STRIP = 2**17  # counts that stay in the processor's cache between being checked and being narrowed


@dataclass(frozen=True, eq=False)
class Cube:
    """Photon counts as (y, x, bin), with the times that give them meaning.

    ``readouts`` is the number of sensor frames summed, which sets the pile-up; None if unknown.
    ``start_ns`` is the time of the first bin or gate. ``gate_ns`` is the width of a gated sensor's gates,
    which open ``bin_width_ns`` apart and overlap.
    """

    counts: np.ndarray
    bin_width_ns: float
    period_ns: float
    exposure_ms: float = math.nan
    readouts: int | None = None
    start_ns: float = 0.0
    gate_ns: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "counts", checked_counts(self.counts))
        if self.counts.ndim != 3:
            raise FlimfuseError(f"A cube is (y, x, bin), but this one is {shape_text(self.counts.shape)}.")
        checked_timing(self.bin_width_ns, self.period_ns)

    @property
    def times_ns(self) -> np.ndarray:
        """The time at which each bin or gate opens."""
        return self.start_ns + self.bin_width_ns * np.arange(self.counts.shape[-1])

    def binned(self, side: int) -> "Cube":
        """With each block of ``side`` × ``side`` pixels added up. Those at the far edges may be smaller."""
        if side < 1:
            raise FlimfuseError(f"Binning must be at least 1, not {side}.")
        if side == 1:
            return self
        counts = self.counts
        for axis in (0, 1):
            counts = np.add.reduceat(counts, np.arange(0, counts.shape[axis], side), axis, np.uint32)
        return replace(self, counts=counts, readouts=self.readouts and self.readouts * side**2)

    def __add__(self, other: "Cube") -> "Cube":
        """The photons of two exposures with the same pixels and bins."""
        return replace(
            self,
            counts=np.add(self.counts, other.counts, dtype=np.uint32),
            exposure_ms=self.exposure_ms + other.exposure_ms,
            readouts=self.readouts + other.readouts if self.readouts and other.readouts else None,
        )


def narrowed(counts: np.ndarray) -> np.ndarray:
    """Unsigned counts in the smallest type that holds them, which at video rate is a byte."""
    if counts.itemsize == 1:
        return counts
    narrow = np.empty(counts.shape, np.uint8)
    for rows in spans(len(counts), _STRIP * len(counts) // counts.size + 1):
        if counts[rows].max() > np.iinfo(np.uint8).max:
            return counts.astype(np.min_scalar_type(counts.max()), copy=False)
        narrow[rows] = counts[rows]
    return narrow
