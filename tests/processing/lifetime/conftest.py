from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.stats import exponnorm

from flimfuse.processing.lifetime import fit_lifetime


@dataclass
class Bench:
    """A TCSPC experiment drawn photon by photon, which shares no code with the fit."""

    bins: int = 250
    bin_width_ns: float = 0.05
    period_ns: float = 12.5
    pulse_ns: float = 1.5
    sigma_ns: float = 0.1
    tail_ns: float = 0.0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def draw(self, lifetimes, photons, background=0.0, delays=0.0):
        """Counts for the mean ``photons`` and ``background`` of a period. The arguments broadcast."""
        lifetimes, photons, background, delays = np.broadcast_arrays(lifetimes, photons, background, delays)
        pixel = np.repeat(np.arange(photons.size), self.rng.poisson(photons.ravel()))
        times = self.rng.normal(self.pulse_ns, self.sigma_ns, len(pixel)) + delays.ravel()[pixel]
        times += self.rng.exponential(self.tail_ns, len(pixel)) + self.rng.exponential(
            lifetimes.ravel()[pixel]
        )
        bins = (times % self.period_ns / self.bin_width_ns).astype(int)
        counts = np.bincount((pixel * self.bins + bins)[bins < self.bins], minlength=photons.size * self.bins)
        counts = counts.reshape(*photons.shape, self.bins)
        return counts + self.rng.poisson(
            background[..., None] * self.bin_width_ns / self.period_ns, counts.shape
        )

    def irf(self, background=0.0, delay=0.0):
        return self.draw(0.0, 3e5, background, delay)

    def fit(self, counts, **options):
        return fit_lifetime(counts, bin_width_ns=self.bin_width_ns, period_ns=self.period_ns, **options)

    def bound(self, lifetime, photons, background):
        """The Cramér–Rao bound for a Gaussian pulse and a known background, from the closed form."""
        edges = self.bin_width_ns * np.arange(self.bins + 1) + self.period_ns * np.arange(30)[:, None]
        less, same, more = (
            -np.diff(exponnorm.sf(edges, lifetime * k / self.sigma_ns, self.pulse_ns, self.sigma_ns)).sum(
                axis=0
            )
            for k in (0.999, 1, 1.001)
        )
        slopes = np.array([same, photons * (more - less) / (0.002 * lifetime)])
        mean = photons * same + background * self.bin_width_ns / self.period_ns + 1e-9
        return np.sqrt(np.linalg.inv(slopes / mean @ slopes.T)[1, 1])


@pytest.fixture
def bench():
    return Bench()
