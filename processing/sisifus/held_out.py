"""Error bars for both presets, calibrated on samples that were predicted without their own say.

A preset states the variance p of its prediction. A held-out residual r then has E r² = noise + s·p. The
scale s is estimated over the whole image, and from there near each place. Where noise dominates, the
residuals say little about s, and it stays near 1.
"""

from typing import NamedTuple

import numpy as np

from flimfuse.core.kernels import finite_kernel
from flimfuse.processing.sisifus.compute import weighted_mean
from flimfuse.processing.sisifus.noise import NOISE_LIMIT
from flimfuse.processing.sisifus.outliers import Screened
from flimfuse.processing.sisifus.samples import Samples

NOISE_ERROR = 0.25  # how far a stated noise variance may be off, as for a mixture fitted by one exponential
SPREAD, SCALES = 1.5, (0.25, 30.0)  # the relative width of the prior on s, and its bounds
NEAR = 2.0  # in spacings: about fifty samples, which give a variance to a fifth
CLOSER, TEMPER = 0.8, 0.7  # 0.8·s^0.7 is used: pixels have closer samples than held-out ones, and s is noisy
UNSTATED = 0.25  # of a noise variance that was estimated, the share that may as well be fine detail


class HeldOut(NamedTuple):
    """Each sample's ``residual`` from a prediction of some ``variance``, and from its ``neighbours``."""

    samples: Samples
    screened: Screened
    residual: np.ndarray
    variance: np.ndarray
    neighbours: np.ndarray

    def scale(self) -> np.ndarray:
        """The factor, at each node, that turns the preset's variance into that of its error."""
        lattice, screened = self.samples.lattice, self.screened
        rows = screened.trust, screened.noise, self.residual, self.variance
        each = tuple(row.astype(np.float32, copy=False) for row in rows)
        sums = _evidence(lattice.nodes, each, np.float32(screened.excess), lattice.shape)
        overall = _updated(np.float32(1), sums.reshape(3, -1).sum(axis=1, keepdims=True))[0]
        local = _updated(overall, np.stack([lattice.window(plane, NEAR) for plane in sums]).reshape(3, -1))
        return CLOSER * np.exp(TEMPER * np.log(local)).reshape(lattice.shape)

    def unseen_variance(self) -> np.ndarray:
        """What held-out samples cannot vouch for, at each node.

        It rises to the samples' whole spread where there are none. At an outlier it is (r/2)², so that the
        95% interval reaches the value that was set aside.
        """
        lattice, screened = self.samples.lattice, self.screened
        variance = 1 / (1 + lattice.window(lattice.sums(screened.weight()), NEAR)) ** 2
        variance += (self.samples.shared_std / self.samples.units[1]) ** 2
        variance += lattice.sums((1 - screened.trust) * (self.residual / 2) ** 2)
        return variance + (UNSTATED * screened.usual if self.samples.std is None else 0)

    def errors(self) -> tuple[float, float]:
        """The weighted rms of both residuals, in the samples' own units."""
        weight, scale = 1 / (self.screened.noise + self.screened.usual), self.samples.units[1]
        own, plain = (weighted_mean(residual**2, weight) for residual in (self.residual, self.neighbours))
        return scale * own**0.5, scale * plain**0.5


@finite_kernel
def _evidence(nodes: np.ndarray, each: tuple, excess: float, shape: tuple[int, int]) -> np.ndarray:
    """Each node's sums of p, r² and the noise, with the weights that suit s."""
    (trust, noise, residual, variance), sums = each, np.zeros((3, shape[0] * shape[1]), np.float32)
    for i in range(len(nodes)):
        expected = noise[i] + variance[i]
        gain = trust[i] * variance[i] / (expected * expected)
        sums[0, nodes[i]] += gain * variance[i]
        sums[1, nodes[i]] += gain * min(residual[i] ** 2, np.float32(NOISE_LIMIT**2) * (expected + excess))
        sums[2, nodes[i]] += gain * noise[i]
    return sums.reshape(3, *shape)


@finite_kernel
def _updated(prior: float, sums: np.ndarray) -> np.ndarray:
    """The posterior mean of s, given that (squares − noise) / information measures it."""
    scale = np.empty(sums.shape[1], np.float32)
    for i in range(len(scale)):
        information, squares, noise = sums[0, i], sums[1, i], sums[2, i]
        spread = (SPREAD * prior) ** 2 * information
        gain = spread / (spread * information + 2 * information + (NOISE_ERROR * noise) ** 2 + 1e-20)
        scale[i] = min(max(prior + gain * (squares - noise - prior * information), SCALES[0]), SCALES[1])
    return scale
