"""Error bars for both presets, calibrated on samples that were predicted without their own say.

A preset states the variance p of its prediction. A held-out residual r then has E r² = noise + s·p, and the
scale s is estimated over the whole image and then near each place. Where noise dominates, the residuals say
little about s, and it stays near 1.
"""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.sisifus.compute import quantiles, weighted_mean
from flimfuse.processing.sisifus.noise import FAR
from flimfuse.processing.sisifus.outliers import Screened
from flimfuse.processing.sisifus.samples import Samples

NOISE_ERROR = 0.15  # how far a stated noise variance may be off, as for a mixture fitted by one exponential
OVERALL_SPREAD, LOCAL_SPREAD = (
    1.0,
    0.7,
)  # how far the scale is expected to be from 1, and from the overall one
NEAR = 3.0  # in spacings: about fifty samples, which give a variance to a fifth
SCALES = 0.02, 30.0
INTERPOLATION = 0.5  # in spacings: the window that holds the four nearest samples
UNSTATED = 0.25  # of a noise variance that was estimated, the share that may as well be fine detail
P = dict(temper=0.8, overall=0.8, dark=1.0)  # noqa: C408


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each sample's ``residual`` from a prediction made without it, and that prediction's ``variance``."""

    samples: Samples
    screened: Screened
    residual: np.ndarray
    variance: np.ndarray

    def scale(self) -> np.ndarray:
        """The factor, at each node, that turns the preset's variance into that of its error."""
        lattice, noise = self.samples.lattice, self.screened.noise
        expected = noise + self.variance
        gain = self.screened.trust * self.variance / expected**2
        squares = np.minimum(self.residual**2, FAR * (expected + self.screened.excess))
        sums = [lattice.sums(gain * row) for row in (self.variance, squares, noise)]
        overall = _updated(1.0, OVERALL_SPREAD, *(plane.sum() for plane in sums))
        local = _updated(overall, LOCAL_SPREAD * overall, *(lattice.window(plane, NEAR) for plane in sums))
        return P["overall"] * local ** P["temper"]

    def unseen_variance(self) -> np.ndarray:
        """What held-out samples cannot vouch for, at each node.

        It rises to the samples' whole spread where there are none. At an outlier it is (r/2)², so that the
        95% interval reaches the value that was set aside.
        """
        lattice, screened = self.samples.lattice, self.screened
        variance = P["dark"] / (1 + lattice.window(lattice.sums(screened.weight()), NEAR)) ** 2
        variance += lattice.sums((1 - screened.trust) * (self.residual / 2) ** 2)
        return variance + (UNSTATED * quantiles(screened.noise, 0.5)[0] if self.samples.std is None else 0)

    def errors(self) -> tuple[float, float]:
        """The rms residual of the preset and of plain interpolation, in the samples' own units."""
        samples, noise = self.samples, self.screened.noise
        plain = samples.values - samples.lattice.neighbour_mean(np.ones_like(noise), INTERPOLATION)(
            samples.values
        )
        weight = 1 / (noise + quantiles(noise, 0.5)[0])
        own, interpolated = (weighted_mean(residual**2, weight) ** 0.5 for residual in (self.residual, plain))
        return samples.units[1] * own, samples.units[1] * interpolated


def _updated(prior, spread, information, squares, noise):
    """The posterior mean of s = (squares − noise) / information, under a Gaussian ``prior``."""
    uncertainty = 2 * information + (NOISE_ERROR * noise) ** 2 + 1e-20
    gain = spread**2 * information / (spread**2 * information**2 + uncertainty)
    return np.clip(prior + gain * (squares - noise - prior * information), *SCALES)
