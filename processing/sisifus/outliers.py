"""Samples that nothing explains, such as hot pixels and failed fits.

A sample is set aside only if it lies further from its neighbours' median than all of these allow:

- its noise, even if that is the skewed noise of a single photon, and the spread of the whole image;
- the two neighbours that stray furthest, so that lines, corners and both sides of an edge stay.
  One is enough if both lie on a bright structure;
- the samples anywhere that stand out as much in the guide, so that a lone bead stays.
"""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from flimfuse.core.kernels import finite_kernel
from flimfuse.processing.sisifus.compute import quantiles
from flimfuse.processing.sisifus.lattice import Lattice, sums_by
from flimfuse.processing.sisifus.noise import NOISE_LIMIT, excess_variance

RADIUS, STRAY_LIMIT = 1.6, 1.7  # in spacings, for eight neighbours; and times the second furthest's distance
STRUCTURE = 0.7  # in log brightness: the camera shows a structure where it is twice as bright as around
ALIKE_LIMIT = 8.0  # times the geometric mean residual, which makes 4.2 σ of a Gaussian
BIN, LEEWAY = 0.1, 4  # in log brightness, and in bins: samples within a factor of 1.5 look alike
LEAST = 2.0  # in standard units: a sample that strays less than the image varies is no hot pixel
STEEPNESS = 6  # beyond the limit a weight falls by this power of the residual; a cut would flicker


class Screened(NamedTuple):
    """Each sample's ``residual`` from its neighbours' mean, and a ``trust`` that falls from 1 for outliers.

    ``excess`` is the residuals' variance beyond their ``noise``, whose median is ``usual``.
    """

    noise: np.ndarray
    usual: float
    residual: np.ndarray
    trust: np.ndarray
    excess: float

    def weight(self, share: float = 0.8) -> np.ndarray:
        """trust / (noise + share·excess). The rest of the excess is the error of the neighbours' mean."""
        return self.trust / (self.noise + share * self.excess)


class Screen:
    """Finds the outliers among values of some ``noise`` variance, at a log ``brightness`` in the guide."""

    def __init__(self, lattice: Lattice, noise: np.ndarray, brightness: np.ndarray) -> None:
        self._lattice, self._noise, self._brightness = lattice, noise, brightness
        (self._usual,) = quantiles(noise, 0.5)
        self._weight = 1 / (noise + self._usual)
        self._around = lattice.neighbour_mean(self._weight)
        self._limit = np.maximum(NOISE_LIMIT * np.sqrt(noise), LEAST)

    def __call__(self, values: np.ndarray) -> Screened:
        lattice, noise, trust = self._lattice, self._noise, np.ones_like(values)
        residual = values - self._around(values)
        distance, limit = np.abs(residual), self._limit
        (suspects,) = np.nonzero(distance > limit)
        if len(suspects):
            limit = np.maximum(limit[suspects], self._among_alike(distance, suspects))
            far = distance[suspects] > limit
            suspects, limit, radius = suspects[far], limit[far], RADIUS * lattice.spacing / lattice.cell
            for _ in range(2 if len(suspects) else 0):  # the second pass finds those that the first ones hid
                kept = self._weight * (trust > 0.5)
                planes = lattice.sums(kept * values), lattice.sums(kept), self._looks[2]
                distance[suspects], stray = _from_median(values, lattice.nodes, suspects, planes, radius)
                ratio = distance[suspects] / np.maximum(limit, STRAY_LIMIT * stray)
                trust[suspects] = ratio.clip(1, 100) ** -STEEPNESS
        return Screened(noise, self._usual, residual, trust, excess_variance(distance * trust, noise))

    @cached_property
    def _looks(self) -> tuple[np.ndarray, tuple[int, int], np.ndarray]:
        """The samples' bins in a histogram of falling brightness and contrast, its shape, bright nodes."""
        contrast = self._brightness - self._around(self._brightness)
        rows, columns = (((row.max() - row) / BIN).astype(np.int32) for row in (self._brightness, contrast))
        shape = int(rows.max()) + LEEWAY + 1, int(columns.max()) + LEEWAY + 1
        return (rows * shape[1] + columns).astype(np.uint32), shape, self._lattice.sums(contrast > STRUCTURE)

    def _among_alike(self, distance: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The limit set by all the samples that stand out about as much as a ``chosen`` one, or more."""
        bins, shape, _ = self._looks
        corners = (
            bins[chosen] + bins[chosen] // shape[1] + (LEEWAY + 1) * (shape[1] + 2)
        )  # a row and column more
        total, count = (
            cv2.integral(sums_by(bins, row, shape)).take(corners)
            for row in (np.log(distance + 1e-6), np.ones_like(distance))
        )
        return ALIKE_LIMIT * np.exp(total / count)


@finite_kernel
def _from_median(
    values: np.ndarray, nodes: np.ndarray, chosen: np.ndarray, planes: tuple, radius: float
) -> np.ndarray:
    """Each ``chosen`` value's distance from the median of the nodes around it, and their second largest.

    Both are 0 with fewer than three nodes. On a bright structure, the one nearest in value counts twice.
    """
    totals, weights, bright = planes
    (height, width), reach, values, nodes = weights.shape, int(radius), values[chosen], nodes[chosen]
    out, near = np.zeros((2, len(values)), np.float32), np.empty((2 * reach + 1) ** 2, np.float32)
    for i in range(len(values)):
        (row, column), count, twin = divmod(np.int64(nodes[i]), width), 0, np.float32(1e30)
        for y in range(max(row - reach, 0), min(row + reach + 1, height)):
            for x in range(max(column - reach, 0), min(column + reach + 1, width)):
                if weights[y, x] > 0 and 0 < (y - row) ** 2 + (x - column) ** 2 <= radius**2:
                    near[count] = totals[y, x] / weights[y, x]
                    if bright[y, x] and bright[row, column]:
                        twin = min(twin, abs(near[count] - values[i]))
                    for j in range(count, 0, -1):  # kept in order
                        near[j - 1], near[j] = min(near[j - 1], near[j]), max(near[j - 1], near[j])
                    count += 1
        if count >= 3:
            median = (near[(count - 1) // 2] + near[count // 2]) / 2
            both_sides = min(median - near[0], near[count - 1] - median)
            out[0, i] = abs(values[i] - median)
            out[1, i] = max(both_sides, median - near[1], near[count - 2] - median, out[0, i] - twin)
    return out
