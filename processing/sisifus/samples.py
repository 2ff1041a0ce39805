"""Lifetime samples as checked points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.sisifus.compute import kernel, quantiles
from flimfuse.processing.sisifus.layout import Layout, checked_layout


@dataclass(frozen=True, eq=False)
class Samples:
    """The usable samples of one frame, as lists. ``index`` gives their places in the layout."""

    layout: Layout
    index: np.ndarray
    measured: np.ndarray
    std: np.ndarray | None
    photons: np.ndarray | None

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def points(self) -> np.ndarray:
        """Each sample's (y, x), moved onto the image if it lies in the half pixel around it."""
        y, x = self.layout.points.take(self.index, axis=0).T
        height, width = self.layout.shape
        return np.stack([y.clip(0, height - 1), x.clip(0, width - 1)], axis=1).astype(np.float32)

    @cached_property
    def units(self) -> tuple[float, float]:
        """The centre and spread that make ``values`` independent of the map's offset and scale."""
        low, centre, high = quantiles(self.measured, 0.16, 0.5, 0.84)
        spread = max((high - low) / 2, 0.05 * float(np.abs(self.measured - centre).mean()))
        if spread == 0 and self.std is not None:
            spread = float(self.std.mean())
        return centre, spread or 1e-6 * abs(centre) or 1e-6

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest measured values, beyond which no result goes."""
        return float(self.measured.min()), float(self.measured.max())

    @cached_property
    def values(self) -> np.ndarray:
        """The measured values in standard units, as float32."""
        centre, spread = self.units
        return ((self.measured - centre) / spread).clip(-1e3, 1e3).astype(np.float32)

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's nearest others, and their inverse distances, which are 0 for dead ones."""
        place = np.full(len(self.layout.points), -1, np.int32)
        place[self.index] = np.arange(len(self))
        return _living(*self.layout.neighbours, self.index, place)

    def image(self) -> np.ndarray:
        """The measured values in the shape they were given, NaN where there is no sample."""
        image = np.full(len(self.layout.points), np.nan)
        image[self.index] = self.measured
        return image.reshape(self.layout.positions.shape[:-1])


def checked_samples(
    shape: tuple[int, ...],
    lifetime: ArrayLike,
    lifetime_std: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    photons: ArrayLike | None = None,
) -> Samples:
    """The samples whose value and error are finite and, if photons are given, that have some."""
    values = real_array(lifetime, "lifetime map")
    if values.ndim not in (1, 2):
        raise FlimfuseError(f"The lifetime map must be one (y, x) image, not {shape_text(values.shape)}.")
    layout = checked_layout(shape, values.shape, positions)
    usable = np.isfinite(values).ravel()
    if not usable.any():
        raise FlimfuseError("The lifetime map has no finite value.")
    std = _companion(lifetime_std, "lifetime_std", values.shape, usable)
    counts = _companion(photons, "photons", values.shape, usable)
    if std is not None:
        usable &= np.isfinite(std)
    if counts is not None:
        usable &= np.isfinite(counts) & (counts > 0)
    index = np.flatnonzero(usable)
    if not len(index):
        raise FlimfuseError("No lifetime sample has both a finite error and some photons.")
    measured = values.ravel()[index].astype(np.float64)
    if np.abs(measured).max() > 1e30:
        raise FlimfuseError(
            "The lifetime map holds values too large to be real. Mark missing samples by NaN."
        )
    return Samples(
        layout,
        index,
        measured,
        None if std is None else std[index],
        None if counts is None else counts[index],
    )


def _companion(
    values: ArrayLike | None, name: str, shape: tuple[int, ...], usable: np.ndarray
) -> np.ndarray | None:
    """A map that goes with the lifetimes, flattened. One that is NaN throughout counts as not given."""
    if values is None:
        return None
    array = real_array(values, f"{name} map")
    if array.shape != shape:
        raise FlimfuseError(
            f"The {name} map is {shape_text(array.shape)}, but the lifetime map is {shape_text(shape)}."
        )
    flat = array.astype(np.float64).ravel()
    if ((flat < 0) & usable).any():
        raise FlimfuseError(f"The {name} map holds negative values (down to {np.nanmin(flat):g}).")
    return None if (np.isnan(flat) | ~usable).all() else flat


@kernel
def _living(
    near: np.ndarray, inverse: np.ndarray, index: np.ndarray, place: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    others = np.empty((len(index), near.shape[1]), np.uint32)
    closeness = np.empty(others.shape, np.float32)
    for i in range(len(index)):
        row = np.uint32(index[i])
        for j in range(near.shape[1]):
            other = place[near[row, j]]
            others[i, j] = max(other, 0)
            closeness[i, j] = np.float32(other >= 0) * inverse[row, j]
    return others, closeness
