"""Error bars for both presets, calibrated on samples that were predicted without their own say.

A preset states the variance p of its prediction. A held-out residual r then has E r² = noise + s·p. The
scale s is estimated over the whole image, and from there near each place. Where noise dominates, the
residuals say little about s, and it stays near 1.
"""

from typing import Any, NamedTuple

import numpy as np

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
        lattice, noise = self.samples.lattice, self.screened.noise
        expected = noise + self.variance
        gain = self.screened.trust * self.variance / expected**2
        squares = np.minimum(self.residual**2, NOISE_LIMIT**2 * (expected + self.screened.excess))
        sums = [lattice.sums(gain * row) for row in (self.variance, squares, noise)]
        overall = _updated(np.float32(1), *(plane.sum() for plane in sums))
        local = _updated(overall, *(lattice.window(plane, NEAR) for plane in sums))
        return CLOSER * np.exp(TEMPER * np.log(local))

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


def _updated(prior: Any, information: np.ndarray, squares: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The posterior mean of s, given that (squares − noise) / information measures it."""
    spread = (SPREAD * prior) ** 2 * information
    gain = spread / (spread * information + 2 * information + (NOISE_ERROR * noise) ** 2 + 1e-20)
    return np.clip(prior + gain * (squares - noise - prior * information), *SCALES)
