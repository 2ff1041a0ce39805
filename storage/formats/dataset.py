"""What every file reader returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flimfuse.storage.formats.volume import Volume, volume_of


@dataclass(frozen=True)
class Dataset:
    """One array in a file, not yet loaded, with what the file says about it.

    ``bin_axis`` is set where the format fixes it. ``paged`` marks a stack of pages, which programs
    fill in either order. ``volume`` is there if it can be read a slice at a time, and ``slice_at``
    if in any order. ``default_for`` is "image" or "cube" if it is the one to take for that when none
    is named.
    """

    name: str
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    bin_axis: int | None = None
    paged: bool = False
    bin_width_ns: float | None = None
    period_ns: float | None = None
    exposure_ms: float = math.nan
    readouts: int | None = None
    start_ns: float = 0.0
    gate_ns: float | None = None
    volume: Callable[[], Volume] | None = None
    default_for: str | None = None
    slice_at: Callable[[int], np.ndarray] | None = None

    @property
    def rank(self) -> int:
        """1 for a decay, 2 for an image and 3 for a cube: the number of axes longer than one."""
        return 3 if self.bin_axis is not None else sum(n > 1 for n in self.shape)

    def as_volume(self) -> Volume:
        """Its slices: from the disk if the format allows, and otherwise loaded whole."""
        return self.volume() if self.volume else volume_of(self.load())
