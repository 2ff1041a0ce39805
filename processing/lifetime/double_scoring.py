"""Poisson maximum likelihood for two free exponentials in each pixel, by damped Fisher scoring."""

import math

import numpy as np

from flimfuse.processing.lifetime.information import FLOOR, eliminate, nearest_row
from flimfuse.processing.lifetime.kernels import kernel

_SHARE_PRIOR = 1.0


@kernel
def _evaluate(
    counts: np.ndarray,
    cover: np.ndarray,
    shares: np.ndarray,
    steady: float,
    flat: np.ndarray,
    values: np.ndarray,
    centre: np.ndarray,
    row_prior: float,
    system: np.ndarray,
) -> tuple[float, float]:
    """Minus the log posterior, and the reduced χ², at (log photons, share, row, row). Fills ``system``."""
    photons, share = math.exp(values[0]), values[1]
    j1, j2 = nearest_row(values[2], len(shares)), nearest_row(values[3], len(shares))
    cost = misfit = expected = 0.0
    system[:] = 0
    for k in range(len(counts)):
        short, short_slope = _between(shares, j1, values[2] - j1, k)
        long, long_slope = _between(shares, j2, values[3] - j2, k)
        scale = cover[k] * photons
        decay = scale * (share * short + (1 - share) * long)
        mean = decay + cover[k] * steady * flat[k] + scale * FLOOR * shares[-1, k] + 1e-12
        slopes = (
            decay,
            scale * (short - long),
            scale * share * short_slope,
            scale * (1 - share) * long_slope,
            1.0 * cover[k] * flat[k],
        )
        cost += mean - counts[k] * math.log(mean)
        misfit, expected = misfit + (counts[k] - mean) ** 2 / (mean + 0.5), expected + mean / (mean + 0.5)
        inverse = 1 / mean
        for r in range(5):
            system[r, 5] += slopes[r] * (counts[k] * inverse - 1)
            for c in range(5):
                system[r, c] += slopes[r] * inverse * slopes[c]
    system[0, 0] += 1e-6
    for r in range(1, 4):
        precision, away = (_SHARE_PRIOR if r == 1 else row_prior) ** -2, values[r] - centre[r - 1]
        cost += precision * away * away / 2
        system[r, r] += precision
        system[r, 5] -= precision * away
    return cost, misfit / max(expected - 3.4, 0.3 * expected, 1e-6)


@kernel
def _between(shares: np.ndarray, j: int, past: float, k: int) -> tuple[float, float]:
    slope, curve = (
        (shares[j + 1, k] - shares[j - 1, k]) / 2,
        shares[j + 1, k] - 2 * shares[j, k] + shares[j - 1, k],
    )
    return max(shares[j, k] + past * (slope + past / 2 * curve), 0.0), slope + past * curve


@kernel
def solve_double(
    counts: np.ndarray,
    cover: np.ndarray,
    shares: np.ndarray,
    steady: np.ndarray,
    flat: np.ndarray,
    centre: np.ndarray,
    row_prior: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's (share of photons, short row, long row), its information and score, and its χ².

    The information is of log photons, those three, and the background ``steady``, which is not fitted.
    ``shares`` is a table of single exponentials. The fit starts at ``centre``, which is also the mean of its
    priors.
    """
    out, information = np.empty((len(counts), 3)), np.empty((len(counts), 5, 6))
    chi_square = np.empty(len(counts))
    values, trial, system, work = np.empty(4), np.empty(4), np.empty((5, 6)), np.empty((5, 6))
    for i in range(len(counts)):
        total = 1.0
        for k in range(counts.shape[1]):
            total += counts[i, k]
        cost, damping = np.inf, 1e-3
        trial[0], trial[1], trial[2], trial[3] = math.log(total), centre[0], centre[1], centre[2]
        for _ in range(100):
            new, misfit = _evaluate(
                counts[i], cover[i], shares, steady[i], flat, trial, centre, row_prior, work
            )
            gain = cost - new
            if gain >= 0:
                cost, chi_square[i] = new, misfit
                values, trial, system, work = trial, values, work, system
            if (0 <= gain < 1e-4 and damping < 1e-3) or damping > 1e6:
                break
            damping *= 0.2 if gain >= 0 else 6.0
            for r in range(5):
                for c in range(6):
                    work[r, c] = system[r, c] * (1 + damping * (r == c))
            if (values[1] <= 0 and system[1, 5] < 0) or (values[1] >= 1 and system[1, 5] > 0):
                work[1, 1] *= 1e12
            for r in range(4):
                eliminate(work, r)
            for r in range(4):
                longest = 0.5 if r < 2 else 4.0
                trial[r] = values[r] + min(max(work[r, 5] / work[r, r], -longest), longest)
            trial[1] = min(max(trial[1], 0.0), 1.0)
            trial[3] = min(max(trial[3], 1.0), len(shares) - 1.0)
            trial[2] = min(max(trial[2], 0.0), trial[3])
        out[i, 0], out[i, 1], out[i, 2] = values[1], values[2], values[3]
        for r in range(5):
            for c in range(6):
                information[i, r, c] = system[r, c]
    return out, information, chi_square
