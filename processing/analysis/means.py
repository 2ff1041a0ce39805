"""Regions' lifetimes from their own photons in one frame. Nothing comes from other places or times.

With n photons in a sample and its estimate τ ± σ of their mean lifetime, a region has the intensity-weighted
mean Σ nτ / Σ n, and likewise for any other map. Three variances add up to its error:

- photon noise, Σ (nσ)² / (Σ n)²;
- the error s that all samples share through the response and the background, (Σ ns / Σ n)²;
- sampling: the SPAD pixels see only points of the region, which matters where its lifetime is uneven.

The regions are the labels of an image, and all are summed in one pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Moves (y, x) of the sensor, in pitches, that spread evenly over the widest period of its pixels, which is 4.
# They are the first of Roberts's R2 sequence, so no row or column of them is in step with the pixels.
_MOVES = 4 * (np.outer(np.arange(1, 17), [0.7548777, 0.5698403]) % 1) - 2


class RegionMeans(NamedTuple):
    """Item i is of label i + 1, and NaN if no sample lies in it. ``photon_std`` is the scatter of repeats."""

    samples: np.ndarray
    value: np.ndarray
    std: np.ndarray
    photon_std: np.ndarray


@dataclass(frozen=True, eq=False)
class OwnPhotons:
    """The samples that have a lifetime and lie on the image, as lists. ``pixel`` is their (y, x) on it.

    ``maps`` is (sample, map, 3): the value, its error from photon noise, and its shared error. ``kept`` marks
    them among all the samples.
    """

    kept: np.ndarray
    pixel: np.ndarray
    photons: np.ndarray
    maps: np.ndarray

    @classmethod
    def from_planes(cls, planes: np.ndarray, positions: np.ndarray, shape: tuple[int, ...]) -> "OwnPhotons":
        """From those of ``photon_sums``, at ``positions`` on an image of ``shape``."""
        places = np.floor(positions + 0.5)
        kept = (
            ((places >= 0) & (places < shape)).all(axis=-1)
            & np.isfinite(planes[..., 1])
            & (planes[..., 0] > 0)
        )
        own = planes[kept].astype(float)
        maps = own[:, 1:].reshape(-1, planes.shape[-1] // 3, 3)
        return cls(kept, places[kept].astype(np.intp), own[:, 0], maps)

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

    def within(self, mask: np.ndarray) -> np.ndarray:
        """Marks, among all the samples, those of these that lie in a mask of the image."""
        chosen = self.kept.copy()
        chosen[self.kept] = mask[tuple(self.pixel.T)]
        return chosen

    def means(
        self,
        labels: np.ndarray,
        count: int,
        intensity: np.ndarray,
        pictures: Sequence[np.ndarray],
        pitch: tuple[int, int],
    ) -> list[RegionMeans]:
        """Of labels 1 to ``count``, for each of the first maps. Their ``pictures`` judge the sampling."""
        owner, moved = (
            labels[tuple(self.pixel.T)],
            self._moved(labels, np.rint(_MOVES * pitch).astype(np.intp)),
        )
        return [
            self._means(owner, count, self.maps[:, n], _sampling_variance(*moved, count, intensity, picture))
            for n, picture in enumerate(pictures)
        ]

    def _means(self, owner: np.ndarray, count: int, planes: np.ndarray, sampling: np.ndarray) -> RegionMeans:
        """Where the samples state no errors, their scatter serves, and holds the sampling error too."""
        inside = (owner > 0) & np.isfinite(planes[:, 0])
        owner, photons, (values, std, shared) = owner[inside] - 1, self.photons[inside], planes[inside].T
        samples = np.bincount(owner, minlength=count)

        def total(terms: np.ndarray) -> np.ndarray:
            return np.where(samples > 0, np.bincount(owner, terms, count), np.nan)

        share = photons / total(photons)[owner]
        mean, noise = total(share * values), total((share * std) ** 2)
        scatter = total((share * (values - mean[owner])) ** 2) * samples / (samples - 1).clip(1)
        variance = noise + total(share * shared) ** 2 + sampling
        variance = np.where(np.isnan(noise) & (samples > 1), scatter, variance)
        return RegionMeans(samples, mean, np.sqrt(variance), np.sqrt(noise))

    def _moved(self, labels: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labelled pixels that the moved sensors see, and for each (label − 1) × moves + its move."""
        reach, (y, x) = np.abs(moves).max(), self.pixel.T
        padded = np.pad(labels, reach)
        places = np.add.outer(moves @ (padded.shape[1], 1), (y + reach) * padded.shape[1] + x + reach)
        owner = padded.take(places).ravel()
        seen = np.flatnonzero(owner > 0)
        pixels = np.add.outer(moves @ (labels.shape[1], 1), y * labels.shape[1] + x).take(seen)
        return pixels, (owner.take(seen).astype(np.intp) - 1) * len(moves) + seen // max(len(y), 1)


def _sampling_variance(
    pixels: np.ndarray, groups: np.ndarray, count: int, intensity: np.ndarray, picture: np.ndarray
) -> np.ndarray:
    """How much the picture's own mean over each region's samples varies as the sensor is moved."""
    light, values = intensity.take(pixels), picture.take(pixels)
    known = np.isfinite(values) & (light > 0)
    weight, summed = (
        np.bincount(groups, np.where(known, terms, 0), count * len(_MOVES)).reshape(count, len(_MOVES))
        for terms in (light, light * values)
    )
    seen = weight > 0
    means, moves = summed / np.where(seen, weight, 1), seen.sum(axis=1)
    deviations = (means - (means.sum(axis=1) / moves.clip(1))[:, None]) * seen
    return np.sum(deviations**2, axis=1) / (moves - 1).clip(1)
