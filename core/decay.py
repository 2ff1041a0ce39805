"""The TCSPC forward model: exponential decays under a pulse train, seen through an instrument response."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

USUAL_LIFETIMES_NS = (0.5, 5.5)
"""The range of common dyes, from which the SRI-FLIMnet paper draws its decays."""


@dataclass(frozen=True, eq=False)
class Response:
    """An instrument response as a histogram, taken as flat within each of its bins.

    Bin ``i`` starts at ``start_ns + i * step_ns``. The weights need not sum to one.
    """

    weights: np.ndarray
    step_ns: float
    start_ns: float = 0.0


def arrival_cdf(
    lifetimes_ns: ArrayLike, times_ns: ArrayLike, response: Response, period_ns: float
) -> np.ndarray:
    """Photons that have arrived by each time, per pulse, up to a constant: shape (lifetime, time).

    It rises by one in every period and includes the decay left from all earlier pulses, so its
    differences are the shares of time bins, whatever their widths. It is exact for the response given.

    The excited population n obeys n' = r(t) - n / tau for the periodic response r, so the photons
    emitted are the excitations so far less those still waiting: F(t) = R(t) - n(t).
    """
    tau = np.atleast_1d(np.asarray(lifetimes_ns, np.float64))
    step, size = response.step_ns, len(response.weights)
    weights = np.append(response.weights / np.sum(response.weights, dtype=np.float64), 0.0)
    excited = np.concatenate([[0.0], np.cumsum(weights[:-1])])

    # The population that one pulse leaves at each bin edge: a linear recurrence, summed by doubling.
    waiting = np.zeros((size + 1, len(tau)))
    waiting[1:] = weights[:-1, None] * (-tau / step * np.expm1(-step / tau))
    span = 1
    while span < size:
        waiting[span:] += waiting[:-span] * np.exp(-span * step / tau)
        span *= 2

    pulses, phase = np.divmod(np.asarray(times_ns, np.float64) - response.start_ns, period_ns)
    turns = max(1, math.ceil(size * step / period_ns))
    older = np.exp((size * step - turns * period_ns - phase)[:, None] / tau)
    total = pulses[:, None] - older * (waiting[-1] / -np.expm1(-period_ns / tau))
    for age in phase + period_ns * np.arange(turns)[:, None]:
        piece = np.minimum(age / step, size).astype(np.intp)
        since, rate = (age - piece * step)[:, None], weights[piece, None] / step
        lost = np.expm1(-since / tau)
        total += excited[piece, None] + rate * (since + tau * lost) - waiting[piece] * (1 + lost)
    return np.ascontiguousarray(total.T)


def bin_shares(
    lifetimes_ns: ArrayLike, edges_ns: ArrayLike, response: Response, period_ns: float
) -> np.ndarray:
    """The share of one period's photons that falls in each bin: shape (lifetime, bin)."""
    return np.maximum(np.diff(arrival_cdf(lifetimes_ns, edges_ns, response, period_ns)), 0.0)


def amplitude_lifetime(photons: np.ndarray, lifetimes_ns: np.ndarray) -> np.ndarray:
    """Σ n / Σ (n / τ) over the components on the first axis; NaN where there are no photons."""
    with np.errstate(invalid="ignore"):
        return photons.sum(axis=0) / (photons / lifetimes_ns).sum(axis=0)


@dataclass(frozen=True, eq=False)
class DecayCurve:
    """Counts in bins whose middles are at ``times_ns``, and the mean counts of a fit."""

    times_ns: np.ndarray
    counts: np.ndarray
    fitted: np.ndarray

    @property
    def residuals(self) -> np.ndarray:
        """In standard errors."""
        return (self.counts - self.fitted) / np.sqrt(np.maximum(self.fitted, 0.5))
