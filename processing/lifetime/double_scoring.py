"""Poisson maximum likelihood for two free exponentials in each pixel, by damped Fisher scoring.

The mean of bin k is μ = cover · (N (f p(x₁) + (1 − f) p(x₂)) + background), and the values are
(log N, f, x₁, x₂), for rows x of a table of decays p.
"""

import math

import numpy as np

from flimfuse.processing.lifetime.instrument import FLOOR
from flimfuse.processing.lifetime.kernels import kernel

_SHARE_PRIOR = 1.0
_LONGEST_STEPS = (0.5, 0.5, 4.0, 4.0)
_MOST_STEPS = 100


@kernel
def _between(shares: np.ndarray, row: float, k: int) -> tuple[float, float]:
    """The parabola through three rows, and its slope."""
    j = min(max(int(row + 0.5), 1), len(shares) - 2)
    slope = (shares[j + 1, k] - shares[j - 1, k]) / 2
    curve, past = shares[j + 1, k] - 2 * shares[j, k] + shares[j - 1, k], row - j
    return max(shares[j, k] + past * (slope + past / 2 * curve), 0.0), slope + past * curve


@kernel
def _evaluate(
    counts: np.ndarray,
    cover: np.ndarray,
    shares: np.ndarray,
    steady: np.ndarray,
    values: np.ndarray,
    centre: np.ndarray,
    row_prior: float,
    system: np.ndarray,
) -> tuple[float, float]:
    """Minus the log posterior, and the reduced χ². Fills ``system`` with the information and the score."""
    photons, share = math.exp(values[0]), values[1]
    cost = misfit = freedom = 0.0
    system[:] = 0
    for k in range(len(counts)):
        (short, by_short), (long, by_long) = _between(shares, values[2], k), _between(shares, values[3], k)
        scale = cover[k] * photons
        decay = scale * (share * short + (1 - share) * long)
        mean = decay + cover[k] * steady[k] + scale * FLOOR * shares[-1, k] + 1e-12
        slopes = (decay, scale * (short - long), scale * share * by_short, scale * (1 - share) * by_long)
        cost += mean - counts[k] * math.log(mean)
        misfit, freedom = misfit + (counts[k] - mean) ** 2 / (mean + 0.5), freedom + mean / (mean + 0.5)
        for r in range(4):
            system[r, 4] += slopes[r] * (counts[k] / mean - 1)
            for c in range(4):
                system[r, c] += slopes[r] / mean * slopes[c]
    system[0, 0] += 1e-6
    for r in range(1, 4):
        precision, away = (_SHARE_PRIOR if r == 1 else row_prior) ** -2, values[r] - centre[r - 1]
        cost += precision * away * away / 2
        system[r, r] += precision
        system[r, 4] -= precision * away
    return cost, misfit / max(freedom - 3.4, freedom / 2, 1e-6)


@kernel
def maximise_double(
    counts: np.ndarray,
    cover: np.ndarray,
    shares: np.ndarray,
    steady: np.ndarray,
    centre: np.ndarray,
    row_prior: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's (f, x₁, x₂), the information on all four values, and its χ².

    The fit starts at ``centre``, which is also the mean of its priors.
    """
    out, information = np.empty((len(counts), 3)), np.empty((len(counts), 4, 4))
    chi_square = np.empty(len(counts))
    values, trial, system, work = np.empty(4), np.empty(4), np.empty((4, 5)), np.empty((4, 5))
    for i in range(len(counts)):
        cost, damping = np.inf, 1e-3
        trial[0], trial[1], trial[2], trial[3] = (
            math.log(counts[i].sum() + 1),
            centre[0],
            centre[1],
            centre[2],
        )
        for _ in range(_MOST_STEPS):
            new, misfit = _evaluate(counts[i], cover[i], shares, steady[i], trial, centre, row_prior, work)
            gain = cost - new
            if gain >= 0:
                cost, chi_square[i] = new, misfit
                values, trial, system, work = trial, values, work, system
            if (0 <= gain < 1e-4 and damping < 1e-3) or damping > 1e6:
                break
            damping *= 0.2 if gain >= 0 else 6.0
            for r in range(4):
                for c in range(5):
                    work[r, c] = system[r, c] * (1 + damping * (r == c))
            if (values[1] <= 0 and system[1, 4] < 0) or (values[1] >= 1 and system[1, 4] > 0):
                work[1, 1] *= 1e12  # The share stays at its bound.
            for j in range(4):  # Gauss–Jordan elimination
                for r in range(4):
                    factor = (r != j) * work[r, j] / max(work[j, j], 1e-30)
                    for c in range(5):
                        work[r, c] -= factor * work[j, c]
            for r in range(4):
                trial[r] = values[r] + min(
                    max(work[r, 4] / work[r, r], -_LONGEST_STEPS[r]), _LONGEST_STEPS[r]
                )
            trial[1] = min(max(trial[1], 0.0), 1.0)
            trial[3] = min(max(trial[3], 1.0), len(shares) - 1.0)
            trial[2] = min(max(trial[2], 0.0), trial[3])
        out[i, 0], out[i, 1], out[i, 2] = values[1], values[2], values[3]
        for r in range(4):
            for c in range(4):
                information[i, r, c] = system[r, c]
    return out, information, chi_square
