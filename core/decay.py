"""The TCSPC forward model: exponential decays under a pulse train, seen through an instrument response."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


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
    tau = np.atleast_1d(np.asarray(lifetimes_ns, np.float64))[:, None]
    knots, rate = _one_period(response, period_ns)
    widths = np.diff(knots)
    kept = np.exp(-widths / tau).T
    gained = (-rate * tau * np.expm1(-widths / tau)).T
    waiting = np.zeros((len(knots), len(tau)))
    for i in range(len(widths)):
        waiting[i + 1] = waiting[i] * kept[i] + gained[i]
    left_over = waiting[-1][:, None] / -np.expm1(-period_ns / tau)
    waiting = waiting.T + left_over * np.exp(-knots / tau)

    pulses, phase = np.divmod(np.asarray(times_ns, np.float64) - response.start_ns, period_ns)
    piece = np.clip(np.searchsorted(knots, phase, side="right") - 1, 0, len(widths) - 1)
    since = phase - knots[piece]
    excited = np.concatenate([[0.0], np.cumsum(rate * widths)])[piece] + rate[piece] * since
    lost = np.expm1(-since / tau)
    return pulses + excited - waiting[:, piece] * (1 + lost) + rate[piece] * tau * lost


def bin_shares(
    lifetimes_ns: ArrayLike, edges_ns: ArrayLike, response: Response, period_ns: float
) -> np.ndarray:
    """The share of one period's photons that falls in each bin: shape (lifetime, bin)."""
    return np.maximum(np.diff(arrival_cdf(lifetimes_ns, edges_ns, response, period_ns)), 0.0)


def _one_period(response: Response, period_ns: float) -> tuple[np.ndarray, np.ndarray]:
    """The response folded onto one period from its start: knots, and the excitation rate between them."""
    edges = response.step_ns * np.arange(len(response.weights) + 1)
    total = np.concatenate([[0.0], np.cumsum(response.weights, dtype=np.float64)])
    knots = np.unique(np.append(np.round(edges % period_ns / period_ns, 12), 1.0)) * period_ns
    turns = period_ns * np.arange(edges[-1] // period_ns + 1)[:, None]
    folded = np.interp(knots + turns, edges, total / total[-1]).sum(axis=0)
    return knots, np.diff(folded) / np.diff(knots)
