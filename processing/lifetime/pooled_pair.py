"""Two exponentials fitted to the decay of the whole image."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import xlogy

from flimfuse.core.decay import Response
from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.instrument import AFTERPULSING, SHIFT, TAIL, WIDTH, Instrument
from flimfuse.processing.lifetime.pixels import Pixels

_LEAST_RATIO = 1.3


@dataclass(frozen=True, eq=False)
class Pair:
    """``values`` are the short component's share of the photons, and the two log lifetimes.

    The response and background are fitted afresh: ``extra_background`` is per count that a pixel holds.
    """

    values: np.ndarray
    covariance: np.ndarray
    response: Response
    extra_background: float


def fit_pair(
    instrument: Instrument, found: Pixels, align_irf: bool, lifetimes_ns: tuple[float, float] | None
) -> Pair:
    """Minimise the Poisson deviance of the summed pixels. Lifetimes that are given stay fixed."""
    layout, family, sigma = instrument.layout, instrument.family, instrument.sigma_ns
    weights = ~found.hot if not found.hot.all() else found.hot
    counts = found.counts[weights].sum(axis=0, dtype=np.float64)
    amplitudes = found.fits[weights, scoring.AMPLITUDE]
    cover = np.einsum("p,pk->k", amplitudes / amplitudes.sum(), found.cover[weights])
    background = (
        np.einsum("p,pk->k", found.usual_background(instrument)[weights], found.cover[weights]) * layout.flat
    )
    total, shape = counts.sum(), instrument.values[[SHIFT, WIDTH, TAIL]]

    # Share, log short lifetime, log ratio, photons, extra background, and changes of shift, width and tail.
    logs = np.log(instrument.lifetimes_ns[[1, -2]])
    spare = np.min(
        background / (total * cover * layout.flat + 1e-12), where=cover * layout.flat > 0, initial=1
    )
    low = np.array([0, logs[0], np.log(_LEAST_RATIO), 0, -spare - 1e-9, -5, -1, -shape[2] - 1e-9])
    high = np.array([1, logs[1], np.ptp(logs), np.inf, 1, 5, 1, 1 - shape[2] + 1e-9])
    adjustable = align_irf or not family.measured
    free = np.array(
        [1, lifetimes_ns is None, lifetimes_ns is None, 1, 1, adjustable, adjustable, not family.measured],
        bool,
    )
    start = _start(instrument, counts - background, cover, lifetimes_ns)
    start[free] = np.clip(start, low + 1e-10, high - 1e-10)[free]
    tightness = np.array([1, 0.3, 0.3, 0, 3, 1, 3, 3])  # weak priors, which only a faint decay feels

    def response(values: np.ndarray) -> Response:
        return family(*(shape + values[5:] * [sigma, 1, 1]).clip([-np.inf, -np.inf, 0]))

    def deviations(moved: np.ndarray) -> np.ndarray:
        values = start.copy()
        values[free] = moved
        short, long = layout.shares(np.exp(np.cumsum(values[1:3])), response(values))[:, 0]
        decay = values[3] * (values[0] * short + (1 - values[0]) * long) + values[4] * layout.flat
        mean = np.maximum(total * cover * decay + background, 0) + 1e-6 * total * cover * layout.flat + 1e-12
        deviance = 2 * (mean - counts + xlogy(counts, counts / mean))
        return np.append(np.sign(counts - mean) * np.sqrt(np.abs(deviance)), (values - start) * tightness)

    best = least_squares(deviations, start[free], bounds=(low[free], high[free]), x_scale="jac", max_nfev=80)
    values, covariance = start.copy(), np.zeros((8, 8))
    values[free] = best.x
    covariance[np.ix_(free, free)] = np.linalg.pinv(best.jac.T @ best.jac, hermitian=True)
    to_logs = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1]])
    extra = values[4] * total / found.terms[weights, AFTERPULSING].sum()
    return Pair(to_logs @ values[:3], to_logs @ covariance[:3, :3] @ to_logs.T, response(values), extra)


def _start(
    instrument: Instrument, signal: np.ndarray, cover: np.ndarray, lifetimes_ns: tuple[float, float] | None
) -> np.ndarray:
    """The best pair of positive amplitudes over a coarse grid of lifetimes."""
    grid = instrument.lifetimes_ns[10:-4:3] if lifetimes_ns is None else np.array(lifetimes_ns)
    scale = 1 / np.sqrt(np.abs(signal) + 1)
    shapes = instrument.layout.shares(grid, instrument.response)[:, 0] * cover * scale
    candidates = []
    for pair in map(list, itertools.combinations(range(len(grid)), 2)):
        amounts = np.maximum(
            np.linalg.lstsq(shapes[pair].T, signal * scale)[0], 0.02 * abs(signal.sum()) + 1e-9
        )
        short, long = np.log(grid[pair])
        values = [amounts[0] / amounts.sum(), short, long - short, amounts.sum() / np.abs(signal).sum()]
        candidates.append((np.sum((amounts @ shapes[pair] - signal * scale) ** 2), values))
    return np.append(min(candidates)[1], np.zeros(4))
