"""Forgetting where the camera saw something else: a failed flow, a change of focus, a thing that moved alone.

Each sample remembers the light that the camera saw at its place. If the picture now differs there by a share
m of its variance, the lifetime may differ by a like share of its own variance S². That error is common to
neighbouring frames, so it counts against the noise of all n frames up to that age:

    keep = exp(−STALENESS · ⟨w·m⟩ · S² · n)

So bright samples, which lose more by a misplaced neighbour and need it less, forget sooner.
"""

import cv2
import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.core.kernels import kernel
from flimfuse.processing.pooling.cells import CELL, TILE
from flimfuse.processing.pooling.snapshot import Snapshot, sensor_axes
from flimfuse.registration.displacement import carry
from flimfuse.registration.levels import levelled, ranked, some
from flimfuse.registration.tracking import softened

STALENESS = 6.0  # errors hardly change from 2 to 20
UNRELATED = 0.5  # the mismatch of a whole picture at which it shows another place; 2 by pure chance
_ALIKE = 0.1  # the mismatch of fine structure that has moved by a third of a pitch
_LEAST_KEPT = 0.02  # a smaller share is not worth a point
_SPREAD = 1.0  # the Gaussian over which the mismatch is averaged, in tiles
_NOISE_MARGIN = 2.0  # the noise is known only roughly, and its mean over a few tiles scatters
_REFOCUSED = 12.0  # the finest detail passes for noise: if a third of that comes or goes, none is allowed for
_PER_TILE = np.float32(1 / (CELL * TILE))


class Mismatch:
    """How far other frames' light differs from this frame's picture, for each age and tile."""

    def __init__(self, own: Snapshot, picture: np.ndarray, registration: Registration, shape: tuple) -> None:
        soft, self._pitch, _ = softened(picture, np.array(registration.factor))
        self._own, self._axes, self._blank = own, sensor_axes(registration), np.isnan(own.levels).any()
        self._light, self._sums = levelled(soft, own.levels.copy()), np.zeros((*shape, 2), np.float32)

    def admit(self, frame: Snapshot, path: np.ndarray, age: int, rows: slice) -> bool:
        """Compare some ``rows`` of a frame, carried along a ``path``. False if it shows another place."""
        places = carry(self._axes[0][rows] + frame.moves[0, 0], self._axes[1][::2] + frame.moves[0, 1], path)
        if not places.size:
            return True
        if self._blank:  # a blank camera shows no motion, so each pixel meets itself
            seen = self._own.light[rows, ::2]
        else:
            y, x = places * self._pitch[:, None, None]
            seen = cv2.remap(self._light, x, y, cv2.INTER_LINEAR, borderValue=(np.nan,))
        noise = _noise_between(frame, self._own)
        return _tally(
            self._sums[age], places, seen - frame.light[rows, ::2], noise, frame.std[0, 0, rows, ::2].copy()
        )

    def keep(self, counts: np.ndarray, now: int) -> np.ndarray:
        """The share to keep, as (age, y, x), given the number of frames of each age."""
        frames = np.array([counts[min(age, now) : max(age, now) + 1].sum() for age in range(len(counts))])
        nearby = np.stack([cv2.GaussianBlur(age, (5, 5), _SPREAD) for age in self._sums])
        count, total = nearby[..., 0], nearby[..., 1]
        rate = (STALENESS * _lifetime_variance(self._own) * frames).astype(np.float32)
        keep = np.exp(-rate[:, None, None] * np.maximum(total, 0) / (count + np.float32(1e-6)))
        return keep * (keep > _LEAST_KEPT)


def looks_alike(first: Snapshot, second: Snapshot) -> bool:
    """Whether the sensor's pixels lay on nearly the same light, so that little has moved, and not far."""
    return float(np.mean(some(first.light - second.light) ** 2)) < _ALIKE + _noise_between(first, second)


def _noise_between(first: Snapshot, second: Snapshot) -> float:
    then, now = first.noise.item(), second.noise.item()
    return max(_NOISE_MARGIN * (then + now) - _REFOCUSED * abs(then - now), 0)


def _lifetime_variance(frame: Snapshot) -> float:
    """S²: how much the samples differ beyond their noise. The faintest half has little say."""
    value, variance = some(frame.value[0] + 0 * frame.std[0]), some(frame.std[0] + 0 * frame.value[0]) ** 2
    weight = 1 / (variance + ranked(variance, 0.5) + np.float32(1e-20))
    weight /= weight.sum()
    return max(float(weight @ ((value - weight @ value) ** 2 - variance)), 0)


@kernel
def _tally(sums: np.ndarray, places: np.ndarray, apart: np.ndarray, noise: float, std: np.ndarray) -> bool:
    """Add (1, w·m) to each sample's tile, with m = apart² − noise. False if the pictures are unrelated."""
    excess = np.float32(0)
    for one in apart.ravel():
        excess += one * one - np.float32(noise + UNRELATED) if np.isfinite(one) else np.float32(0)
    if excess > 0:
        return False
    for i in range(std.shape[0]):
        for j in range(std.shape[1]):
            weighted = (apart[i, j] * apart[i, j] - np.float32(noise)) / (std[i, j] * std[i, j])
            y, x = np.int32(places[0, i, j] * _PER_TILE), np.int32(places[1, i, j] * _PER_TILE)
            if np.isfinite(weighted) and 0 <= y < sums.shape[0] and 0 <= x < sums.shape[1]:
                sums[y, x, 0] += 1
                sums[y, x, 1] += weighted
    return True
