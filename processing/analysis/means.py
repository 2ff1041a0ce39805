"""A region's lifetime from its own photons in one frame. Nothing is taken from other places or times.

With n photons in a sample and its estimate τ ± σ of their mean lifetime, the region has the
intensity-weighted mean Σ nτ / Σ n. Three variances add up to its error:

- photon noise, Σ (nσ)² / (Σ n)²;
- the error s that all samples share through the response and the background, (Σ ns / Σ n)²;
- sampling: the SPAD pixels see only points of the region, which matters where its lifetime is uneven.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

# Moves (y, x) of the sensor, in pitches, that spread evenly over the widest period of its pixels, which is 4.
# They are the first of Roberts's R2 sequence, so no row or column of them is in step with the pixels.
_MOVES = 4 * (np.outer(np.arange(1, 17), [0.7548777, 0.5698403]) % 1) - 2


@dataclass(frozen=True)
class RegionMean:
    """NaN for a region that no sample lies in. ``photon_std`` is the scatter of repeats on a still one."""

    samples: int
    lifetime: float
    lifetime_std: float
    photon_std: float


@dataclass(frozen=True, eq=False)
class OwnPhotons:
    """The samples that have a lifetime and lie on the image, as lists. ``pixel`` is their (y, x) on it."""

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
        return cls(places[kept], *planes[kept].T.astype(float))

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

    def means(
        self, masks: list[np.ndarray], intensity: np.ndarray, lifetime: np.ndarray, pitch: tuple[int, int]
    ) -> list[RegionMean]:
        """Of the samples in each mask. The frame's pictures serve only to judge the sampling error."""
        known = np.isfinite(lifetime) & (intensity > 0)
        light, picture = np.where(known, intensity, 0), np.where(known, lifetime, 0)
        moves = np.rint(_MOVES * pitch).astype(np.intp)
        return [self._mean(mask, self._sampling_variance(mask, light, picture, moves)) for mask in masks]

    def _mean(self, mask: np.ndarray, sampling: float) -> RegionMean:
        """Where the samples state no errors, their scatter serves, and holds the sampling error too."""
        inside = mask[tuple(self.pixel.T)]
        if not (count := int(inside.sum())):
            return RegionMean(0, math.nan, math.nan, math.nan)
        share, values = self.photons[inside] / self.photons[inside].sum(), self.lifetime[inside]
        mean, noise = float(np.sum(share * values)), np.sum((share * self.std[inside]) ** 2)
        variance = noise + np.sum(share * self.shared_std[inside]) ** 2 + sampling
        if math.isnan(noise) and count > 1:
            variance = np.sum((share * (values - mean)) ** 2) * count / (count - 1)
        return RegionMean(count, mean, math.sqrt(variance), math.sqrt(noise))

    def _sampling_variance(
        self, mask: np.ndarray, light: np.ndarray, picture: np.ndarray, moves: np.ndarray
    ) -> float:
        """How much the picture's own mean over the samples in the mask varies as the sensor is moved."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        start, stop, reach = (top, left), (top + height, left + width), np.abs(moves).max(axis=0)
        near = self.pixel[((self.pixel >= start - reach) & (self.pixel < stop + reach)).all(axis=1)]
        y, x = (np.add.outer(moves[:, axis], near[:, axis]) for axis in (0, 1))
        flat = np.ravel_multi_index((y, x), mask.shape, mode="clip")
        on_image = (y >= 0) & (y < mask.shape[0]) & (x >= 0) & (x < mask.shape[1])
        weight = light.take(flat) * (mask.take(flat) & on_image)
        total, summed = (
            weight.sum(axis=1, dtype=float),
            (weight * picture.take(flat)).sum(axis=1, dtype=float),
        )
        return float(np.var(summed[total > 0] / total[total > 0], ddof=1)) if (total > 0).sum() > 1 else 0.0
