"""The instrument that a τ-Net is trained for, and how a real one's counts are brought to it.

A fitted response differs a little in every frame. The network is trained for the instrument in round numbers,
and a linear map that is worked out afresh for each cube takes up the exact response, delay and bins.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flimfuse.core.decay import bin_shares
from flimfuse.processing.lifetime.instrument import Instrument
from flimfuse.processing.lifetime.response import Estimated

MOMENTS = 9
PHOTONS = (8.0, 1e6)
_BINS, _LIFETIMES = 24, 400
_RISE_SIGMAS = 4.0
_MISFIT = 1e-3  # what a moment may be off by, to save as much noise as one photon brings


@dataclass(frozen=True)
class TauSetup:
    """A Gaussian response at time 0, and ``span_ns`` of bins. They open before it, or ``late_ns`` after."""

    period_ns: float
    bin_width_ns: float
    sigma_ns: float
    late_ns: float
    span_ns: float

    @classmethod
    def near(cls, instrument: Instrument) -> "TauSetup":
        """The response's width is rounded to a power of √2, and the time that is measured to one of 1.25."""
        binning, step, period = instrument.binning, instrument.binning.step_ns, instrument.binning.period_ns
        sigma, lead = _rounded(instrument.sigma_ns, math.sqrt(2)), 3 * instrument.sigma_ns + step
        starts = (binning.times_ns - instrument.centre_ns + lead) % period - binning.flat * period / 2
        late = np.min(starts, where=instrument.cover > 0, initial=period / 2) - lead
        span = period * _rounded(float(np.clip(binning.flat @ instrument.cover, 1e-9, 1)), 1.25)
        numbers = period, step, sigma, _rounded(late, 2) if late > sigma / 2 else 0, span
        return cls(*(float(f"{number:.3g}") for number in numbers))

    @cached_property
    def lifetimes_ns(self) -> np.ndarray:
        """All the lifetimes that the network learns, evenly spaced in their logarithm."""
        shortest = min(max(self.sigma_ns / 2, self.late_ns / 3, self.span_ns / 300), self.span_ns / 20)
        return np.geomspace(shortest, 2 * self.span_ns, _LIFETIMES)

    @cached_property
    def edges_ns(self) -> np.ndarray:
        count = max(4, round(self.span_ns / self.bin_width_ns))
        start = self.late_ns or -min(_RISE_SIGMAS * self.sigma_ns, self.span_ns / 4)
        return start + self.bin_width_ns * np.unique(np.rint(count * np.linspace(0, 1, _BINS + 1) ** 2))

    def shares(self, lifetimes_ns: np.ndarray) -> np.ndarray:
        """The share of a period's photons in each bin, as (lifetime, bin)."""
        sigma = math.sqrt(max(self.sigma_ns**2 - self.bin_width_ns**2 / 12, self.sigma_ns**2 / 4))
        return bin_shares(lifetimes_ns, self.edges_ns, Estimated(sigma)(0, 0, 0, 0), self.period_ns)

    @cached_property
    def moments(self) -> np.ndarray:
        """Weights (bin, moment) whose sums tell decays apart best. The first counts photons."""
        shapes = self.shares(self.lifetimes_ns)
        shapes /= shapes.sum(axis=1, keepdims=True)
        usual = shapes.mean(axis=0) + 1e-9
        axes = np.linalg.svd((shapes - usual) / np.sqrt(usual), full_matrices=False)[2]
        axes = axes[: min(MOMENTS, len(usual)) - 1] / np.sqrt(usual)
        return np.column_stack([np.ones(len(usual)), axes.T])


def transfer(shares: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The least noisy weights (bin, moment) that take ``shares`` (lifetime, bin) to the moments ``wanted``.

    ``wanted`` is (lifetime, moment). The map is linear, so it holds for every mixture of lifetimes too.
    """
    noise = np.diag(shares.mean(axis=0) + 1e-9) * _MISFIT**2 * len(shares)
    return np.linalg.solve(shares.T @ shares + noise, shares.T @ wanted)


def network_inputs(moments: np.ndarray, photons: np.ndarray, background: np.ndarray) -> np.ndarray:
    """From (pixel, moment) sums of counts less their background, and the counts of each kind."""
    photons = np.maximum(photons, 1)
    clipped = np.clip(photons, *PHOTONS)
    levels = [np.log(clipped) / 3 - 2.5, 10 / np.sqrt(clipped), np.sqrt(np.clip(background / photons, 0, 20))]
    shape = moments[:, 1:] / np.maximum(moments[:, :1], 1)
    shape = 2 * np.arcsinh(shape / 2)  # a few photons on a high background can have any moments
    return np.column_stack([shape, *levels]).astype(np.float32)


def _rounded(value: float, base: float) -> float:
    return float(base ** round(math.log(value, base)))
