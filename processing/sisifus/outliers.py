"""Samples that nothing explains, such as hot pixels and failed fits.

A sample is set aside only if it lies further from its neighbours' median than all three of these allow:

- its noise, even if that is the skewed noise of a single photon;
- the two neighbours that stray furthest, so that lines, corners and both sides of an edge stay.
  One is enough if both lie on a bright structure;
- the samples anywhere that stand out as much in the guide, so that a lone bead stays.
"""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.sisifus.compute import kernel, quantiles
from flimfuse.processing.sisifus.noise import excess_variance
from flimfuse.processing.sisifus.samples import Samples

NOISE_LIMIT = 6.0  # standard errors: an exponential's tail beyond here adds 0.6% to its mean
STRAY_LIMIT = 1.7  # times the lesser of the two neighbours' distances
ALIKE_LIMIT = 8.0  # times their geometric mean residual, which makes 4.2 σ of a Gaussian
BIN, LEEWAY = 0.1, 4  # in log brightness, and in bins: samples within a factor of 1.5 look alike
STRUCTURE = 0.7  # in log brightness: the camera shows a structure where it is twice as bright as around
RADIUS = 1.6  # in spacings: it takes in eight neighbours
STEEPNESS = 6  # beyond the limit a weight falls by this power of the residual; a cut would flicker


@dataclass(frozen=True, eq=False)
class Screened:
    """``trust`` is 1 for ordinary samples, and falls to 0 for outliers.

    ``excess`` is the variance of the rest about their neighbours, beyond their ``noise``.
    """

    noise: np.ndarray
    trust: np.ndarray
    excess: float

    def weight(self, share: float = 1.0) -> np.ndarray:
        """trust / (noise + share·excess)."""
        return self.trust / (self.noise + share * self.excess)

    def variance(self) -> np.ndarray:
        """The noise variance, raised for outliers as far as their weight is lowered."""
        return self.noise + (self.noise + self.excess) * (1 / self.trust - 1)


def screened(samples: Samples, values: np.ndarray, noise: np.ndarray, brightness: np.ndarray) -> Screened:
    """Find the outliers among ``values``. A second pass, without them, finds those that they hid."""
    lattice, trust = samples.lattice, np.ones_like(noise)
    weight = 1 / (noise + quantiles(noise, 0.5)[0])
    around = lattice.neighbour_mean(weight)
    residual = np.abs(values - around(values))
    (suspects,) = np.nonzero(residual**2 > NOISE_LIMIT**2 * noise)
    if len(suspects):
        contrast = brightness - around(brightness)
        alike = _among_alike(residual, brightness, contrast, suspects)
        bright = lattice.sums(contrast > STRUCTURE)
        limit = np.maximum(NOISE_LIMIT * np.sqrt(noise[suspects]), ALIKE_LIMIT * alike)
        for _ in range(2):
            kept, radius = weight * (trust > 0.5), RADIUS * lattice.spacing / lattice.cell
            sums = lattice.sums(kept * values), lattice.sums(kept)
            residual[suspects], stray = _from_median(
                values[suspects], lattice.nodes[suspects], *sums, bright, radius
            )
            ratio = residual[suspects] / np.maximum(limit, STRAY_LIMIT * stray)
            trust[suspects] = ratio.clip(1, 100) ** -STEEPNESS
    return Screened(noise, trust, excess_variance(residual * trust, noise))


def _among_alike(
    residual: np.ndarray, brightness: np.ndarray, contrast: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """The geometric mean residual of the samples that stand out about as much as a ``chosen`` one or more.

    It is read from a cumulative histogram of the ``brightness`` and its ``contrast`` with the neighbours'.
    """
    bins = [((row.max() - row) / BIN).astype(np.intp) for row in (brightness, contrast)]
    ends = [int(row.max()) + LEEWAY + 1 for row in bins]
    flat, wanted = bins[0] * ends[1] + bins[1], tuple(row[chosen] + LEEWAY for row in bins)
    total, count = (
        np.bincount(flat, weights, ends[0] * ends[1]).reshape(ends).cumsum(0).cumsum(1)[wanted]
        for weights in (np.log(residual + 1e-6), None)
    )
    return np.exp(total / count)


@kernel
def _from_median(
    values: np.ndarray,
    nodes: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray,
    bright: np.ndarray,
    radius: float,
) -> np.ndarray:
    """Each value's distance from the median of the nodes around it, and the second largest of theirs.

    Both are 0 with fewer than three such nodes.
    """
    (height, width), reach = weights.shape, int(radius)
    out, near = np.zeros((2, len(values)), np.float32), np.empty((2 * reach + 1) ** 2, np.float32)
    for i in range(len(values)):
        (row, column), count, twin = divmod(nodes[i], width), 0, np.float32(1e30)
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
