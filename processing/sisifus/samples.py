"""Lifetime samples as checked points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.sisifus.compute import quantiles
from flimfuse.processing.sisifus.geometry import Geometry, checked_geometry
from flimfuse.processing.sisifus.lattice import Lattice

RANGE = 1e3  # standard units stay within this factor of 1, so that float32 can add their squares


@dataclass(frozen=True, eq=False)
class Samples:
    """The usable samples of one frame, as lists. ``index`` gives their places in the geometry."""

    geometry: Geometry
    index: np.ndarray
    measured: np.ndarray
    std: np.ndarray | None
    photons: np.ndarray | None
    shared_std: float = 0.0

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def points(self) -> np.ndarray:
        """Each sample's (y, x), moved onto the image if it lies in the pixel around it."""
        points = self.geometry.points.take(self.index, axis=0)
        for axis, side in enumerate(self.geometry.shape):
            points[:, axis].clip(0, side - 1, out=points[:, axis])
        return points

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice(self.geometry, self.points)

    @cached_property
    def units(self) -> tuple[float, float]:
        """The centre and spread that make ``values`` independent of the map's offset and scale."""
        low, centre, high = quantiles(self.measured, 0.16, 0.5, 0.84)
        spread = (high - low) / 2 or float(self.measured.std())
        if spread == 0 and self.std is not None:
            spread = float(self.std.mean())
        return centre, max(spread, float(np.ptp(self.limits)) / RANGE**2) or 1e-6 * (abs(centre) or 1)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest measured values, beyond which no result goes."""
        return float(self.measured.min()), float(self.measured.max())

    @cached_property
    def values(self) -> np.ndarray:
        """The measured values in standard units, as float32."""
        centre, spread = self.units
        return ((self.measured - centre) * (1 / spread)).astype(np.float32).clip(-RANGE, RANGE)

    def image(self) -> np.ndarray:
        """The measured values in the shape they were given, NaN where there is no sample."""
        image = np.full(len(self.geometry.points), np.nan)
        image[self.index] = self.measured
        return image.reshape(self.geometry.positions.shape[:-1])


def checked_samples(
    shape: tuple[int, ...],
    lifetime: ArrayLike,
    lifetime_std: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    photons: ArrayLike | None = None,
    sensor: ArrayLike | None = None,
) -> Samples:
    """The samples whose value and error are finite and, if photons are given, that have some."""
    values = real_array(lifetime, "lifetime map")
    if values.ndim not in (1, 2):
        raise FlimfuseError(f"The lifetime map must be one (y, x) image, not {shape_text(values.shape)}.")
    geometry = checked_geometry((shape[0], shape[1]), values.shape, positions, sensor)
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
    std, counts = (None if flat is None else flat[index].astype(np.float64) for flat in (std, counts))
    samples = Samples(geometry, index, values.ravel()[index].astype(np.float64), std, counts)
    if np.abs(samples.limits).max() > 1e30:
        raise FlimfuseError("The lifetime map holds values too large to be real. Mark missing ones by NaN.")
    return samples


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
    flat = array.ravel()
    if ((flat < 0) & usable).any():
        raise FlimfuseError(f"The {name} map holds negative values (down to {np.nanmin(flat):g}).")
    return None if (np.isnan(flat) | ~usable).all() else flat
