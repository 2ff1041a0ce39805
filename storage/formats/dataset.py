"""What every file reader returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flimfuse.storage.formats.volume import Volume, volume_of


@dataclass(frozen=True)
class Hyperstack:
    """An array whose axes the file names: T, Z, C, Y and X, and H for the bins.

    ``read`` takes an index for some of them, and gives the rest in the order of ``sizes``.
    ``times_s`` and ``channels`` are empty unless the file gives them.
    """

    sizes: dict[str, int]
    read: Callable[[dict[str, int]], np.ndarray]
    times_s: Callable[[], list[float]] = list
    channels: Sequence[str] = ()
    z_step_um: float | None = None

    @property
    def bin_axis(self) -> int | None:
        return list(self.sizes).index("H") - len(self.sizes) if "H" in self.sizes else None

    @classmethod
    def of(cls, axes: str, shape: tuple[int, ...], whole: Callable[[], np.ndarray]) -> "Hyperstack":
        """For an array that is in memory or mapped into it."""

        def read(at: dict[str, int]) -> np.ndarray:
            return np.array(whole()[tuple(at.get(axis, slice(None)) for axis in axes)])

        return cls(dict(zip(axes, shape, strict=True)), read)


@dataclass(frozen=True)
class Dataset:
    """One array in a file, not yet loaded, with what the file says about it.

    ``bin_axis`` is set where the format fixes it. ``paged`` marks a stack of pages, which programs
    fill in either order. ``volume`` is there if it can be read a slice at a time, and ``slice_at``
    if in any order. ``default_for`` is "image" or "cube" if it is the one to take for that when none
    is named. ``stack`` has its frames, which ``load`` may give summed.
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
    stack: Hyperstack | None = None
    pixel_um: float | None = None

    @property
    def rank(self) -> int:
        """1 for a decay, 2 for an image and 3 for a cube: the number of axes longer than one."""
        if self.bin_axis is None:
            return sum(n > 1 for n in self.shape)
        return 3 + sum(n > 1 for n in self.shape[:-3])

    def as_volume(self) -> Volume:
        """Its slices: from the disk if the format allows, and otherwise loaded whole."""
        return self.volume() if self.volume else volume_of(self.load())
