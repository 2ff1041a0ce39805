"""What every file reader returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Dataset:
    """One array in a file, not yet loaded, with what the file says about it.

    ``bin_axis`` is set where the format fixes it. ``paged`` marks a stack of pages, which programs
    fill in either order.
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

    @property
    def rank(self) -> int:
        """1 for a decay, 2 for an image and 3 for a cube: the number of axes longer than one."""
        return 3 if self.bin_axis is not None else sum(n > 1 for n in self.shape)
