"""A region's lifetime from its own photons in one frame. Nothing is taken from other places or times.

With n photons in a sample and its estimate τ ± σ of their mean lifetime, the region has the intensity-
weighted mean Σ nτ / Σ n. Its variance is Σ (nσ)² / (Σ n)² from photon noise, and (Σ ns / Σ n)² from the
error s that all samples share through the response and the background.
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RegionMean:
    """NaN for a region that no sample lies in."""

    samples: int
    lifetime: float
    lifetime_std: float


@dataclass(frozen=True, eq=False)
class OwnPhotons:
    """The samples that have a lifetime and lie on the image, as lists. ``pixel`` is a flat index into it."""

    pixel: np.ndarray
    photons: np.ndarray
    lifetime: np.ndarray
    std: np.ndarray
    shared_std: np.ndarray

    @classmethod
    def from_planes(cls, planes: np.ndarray, positions: np.ndarray, shape: tuple[int, ...]) -> "OwnPhotons":
        """From those of ``photon_sums``, at ``positions`` on an image of ``shape``."""
        places = np.floor(positions + 0.5).astype(np.intp)
        kept = (
            ((places >= 0) & (places < shape)).all(axis=-1)
            & np.isfinite(planes[..., 1])
            & (planes[..., 0] > 0)
        )
        return cls(np.ravel_multi_index(tuple(places[kept].T), shape), *planes[kept].T.astype(float))

    @classmethod
    def from_map(
        cls, lifetime: np.ndarray, std: np.ndarray, positions: np.ndarray, intensity: np.ndarray
    ) -> "OwnPhotons":
        """A lifetime map has no photons, so the ``intensity`` under each sample stands in for them."""
        y, x = np.moveaxis(
            np.floor(positions + 0.5).clip(0, np.subtract(intensity.shape, 1)).astype(int), -1, 0
        )
        planes = np.dstack([intensity[y, x], lifetime, std, np.zeros_like(std)])
        return cls.from_planes(planes, positions, intensity.shape)

    def mean(self, mask: np.ndarray) -> RegionMean:
        """Of the samples in a mask of the image. Where they state no errors, their scatter serves."""
        inside = mask.ravel()[self.pixel]
        if not (count := int(inside.sum())):
            return RegionMean(0, math.nan, math.nan)
        share, values = self.photons[inside] / self.photons[inside].sum(), self.lifetime[inside]
        mean = float(np.sum(share * values))
        variance = np.sum((share * self.std[inside]) ** 2)
        if math.isnan(variance) and count > 1:
            variance = np.sum((share * (values - mean)) ** 2) * count / (count - 1)
        return RegionMean(count, mean, math.sqrt(variance + np.sum(share * self.shared_std[inside]) ** 2))
