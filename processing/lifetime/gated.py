"""Lifetimes from a time-gated sensor, whose wide gates overlap."""

import math

import numba
import numpy as np
from scipy.ndimage import rank_filter
from scipy.optimize import minimize
from scipy.special import ndtr

from flimfuse.core.decay import Response, arrival_cdf
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime.result import LifetimeFit

_RUNGS, _PHASES = 96, 1024
_SKEW_PRIOR_NS = 0.5
_LEAST_SIGNAL = 4.0
_BRIGHT, _PROBES = 5000, 200
AMPLITUDE, BACKGROUND, RUNG, DELAY, BACKGROUND_STD, RUNG_STD, SIGNAL, DEVIANCE, CHI_SQUARE = range(9)


def fit_gated(counts: np.ndarray, step_ns: float, period_ns: float, gate_ns: float) -> LifetimeFit:
    """Poisson maximum likelihood for gates that open ``step_ns`` apart, each later than the one before.

    Gate k counts a · (F(t_k + w - d) - F(t_k - d)) + b, where F is the decay's arrival curve. The true width
    w, the softness of the gate's edges and the usual background are fitted to the brightest pixels together.
    Each pixel has its own lifetime, delay d and background b, which is drawn towards the usual one unless the
    pixel is hot. So neither skew nor dark counts need a calibration.
    """
    if not step_ns < gate_ns < 0.9 * period_ns or counts.shape[-1] < 6:
        raise FlimfuseError(
            f"Gates of {gate_ns:g} ns must be wider than their step and shorter than the laser period, "
            "and there must be at least 6 of them."
        )
    decays = counts.reshape(-1, counts.shape[-1])
    lifetimes = np.geomspace(0.05, period_ns, _RUNGS)
    opens = step_ns * np.arange(decays.shape[1]) / period_ns
    fits = np.zeros((len(decays), 9))

    def run(
        some: np.ndarray, table: np.ndarray, delay: float, dark: tuple[float, float] = (0.0, np.inf)
    ) -> np.ndarray:
        return _fit_pixels(some.astype(np.float64), table, opens, delay, _SKEW_PRIOR_NS / period_ns, *dark)

    def table_for(shape: np.ndarray) -> np.ndarray:
        width_ns, edge_ns = gate_ns + np.tanh(shape[0]), 0.15 * math.exp(2 * np.tanh(shape[1]))
        return _gate_table(lifetimes, width_ns, edge_ns, period_ns)

    def misfit(shape: np.ndarray) -> float:
        deviances = run(probes, table_for(shape), best[DELAY], (shape[2] ** 2 * level, 1e-4))[:, DEVIANCE]
        return float(np.minimum(deviances, 3 * np.median(deviances)).sum())

    (probes, summed), nominal = _brightest(decays), table_for(np.zeros(2))
    trials = (run(probes.sum(axis=0)[None], nominal, delay)[0] for delay in np.arange(48) / 48)
    best, level = min(trials, key=lambda fit: fit[DEVIANCE]), probes.mean()
    start = np.array([0, 0, math.sqrt(best[BACKGROUND] / len(probes) / (level + 1e-9))])
    simplex = start + np.vstack([np.zeros(3), np.diag([-0.2, 0.3, 0.1])])
    options = {"initial_simplex": simplex, "xatol": 0.005, "fatol": 0.5, "maxfev": 150}
    shape = minimize(misfit, start, method="Nelder-Mead", options=options).x
    table, usual = table_for(shape), shape[2] ** 2 * level / summed
    dark = usual, _spread(run(decays[:: len(decays) // 4001 + 1], table, best[DELAY]), usual)

    def work(part: slice) -> None:
        fits[part] = run(decays[part], table, best[DELAY], dark)

    in_blocks(work, len(decays), 4096)
    hot = _hot(counts)
    fits[hot] = run(decays[hot], table, best[DELAY])
    lit = (fits[:, SIGNAL] > _LEAST_SIGNAL) & (fits[:, RUNG] > 0) & (fits[:, RUNG] < _RUNGS - 1.001)
    per_rung = math.log(lifetimes[1] / lifetimes[0])
    lifetime = lifetimes[0] * np.exp(per_rung * fits[:, RUNG])
    background = fits[:, BACKGROUND] * decays.shape[1]

    def image(values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        return np.where(lit, values, blank).astype(np.float32).reshape(counts.shape[:-1])

    photons = image(decays.sum(axis=1) - background, 0.0)
    maps = {"lifetime": (image(lifetime), image(lifetime * per_rung * fits[:, RUNG_STD]))}
    skew = image((fits[:, DELAY] - best[DELAY]) * period_ns)
    return LifetimeFit(maps, photons, photons, image(fits[:, CHI_SQUARE]), image(background), skew, None)


def _gate_table(lifetimes: np.ndarray, width_ns: float, edge_ns: float, period_ns: float) -> np.ndarray:
    """The share of a pulse's photons in a gate, by lifetime and by when in the period the gate opens."""
    response = Response(np.diff(ndtr(np.linspace(-4, 4, 17))), edge_ns / 2, -4 * edge_ns)
    times = np.linspace(0, period_ns, _PHASES + 1)
    ends, starts = np.split(
        arrival_cdf(lifetimes, np.append(times + width_ns, times), response, period_ns), 2, 1
    )
    return np.maximum(ends - starts, 0.0)


def _hot(counts: np.ndarray) -> np.ndarray:
    """The pixels whose dimmest gates hold far more than their neighbours' do."""
    counts = np.atleast_2d(counts)
    dimmest = np.argsort(counts.reshape(-1, counts.shape[-1]).sum(axis=0))[: counts.shape[-1] // 4]
    floor = counts[..., dimmest].sum(axis=-1, dtype=np.float64)
    around = rank_filter(floor, -3, 3, mode="mirror")
    return np.flatnonzero(floor > 1.2 * around + 4 * np.sqrt(around) + 4)


def _spread(fits: np.ndarray, usual: float) -> float:
    """How far freely fitted backgrounds stray from the usual one, beyond their noise."""
    fits = fits[fits[:, BACKGROUND_STD] > 0]
    if len(fits) < 50:
        return math.inf
    upper = np.quantile(fits[:, BACKGROUND], 0.84) - usual  # the lower side is cut off at zero
    return math.sqrt(
        max(upper**2 - 2 * np.median(fits[:, BACKGROUND_STD]) ** 2, 0.0) + (0.2 * usual) ** 2 + 1e-4
    )


def _brightest(decays: np.ndarray) -> tuple[np.ndarray, int]:
    """The decays with the most contrast, after summing neighbours until those are bright, and how many."""
    contrast = np.ptp(decays, axis=1) * decays.shape[1] / 4
    size = int(np.clip(_BRIGHT / (np.sort(contrast)[-_PROBES:][0] + 1), 1, min(64, len(decays))))
    groups = (
        decays[: len(decays) // size * size].reshape(-1, size, decays.shape[1]).sum(axis=1, dtype=np.float64)
    )
    return groups[np.argsort(groups.var(axis=1) / (groups.mean(axis=1) + 1), kind="stable")[-_PROBES:]], size


@numba.njit(cache=True, nogil=True)
def _look_up(table: np.ndarray, rung: float, phase: float) -> tuple[float, float, float]:
    """The table's value, and its slopes along both axes."""
    steps = table.shape[1] - 1
    place = (phase - math.floor(phase)) * steps
    i, j = min(int(rung), len(table) - 2), min(int(place), steps - 1)
    u, v = rung - i, place - j
    low_slope, high_slope = table[i, j + 1] - table[i, j], table[i + 1, j + 1] - table[i + 1, j]
    low, high = table[i, j] + v * low_slope, table[i + 1, j] + v * high_slope
    return low + u * (high - low), high - low, steps * (low_slope + u * (high_slope - low_slope))


@numba.njit(cache=True, nogil=True)
def _fit_pixels(
    decays: np.ndarray,
    table: np.ndarray,
    opens: np.ndarray,
    delay: float,
    spread: float,
    dark: float,
    dark_spread: float,
) -> np.ndarray:
    """Fisher scoring on amplitude, background, lifetime and delay. Times are in periods."""
    out = np.zeros((len(decays), 9))
    gradient, fisher, slopes = np.empty(4), np.empty((4, 4)), np.ones(4)
    for pixel in range(len(decays)):
        decay, fit = decays[pixel], out[pixel]
        fit[DELAY], mean = delay, decay.mean()
        if mean == 0:
            continue
        fit[AMPLITUDE], fit[BACKGROUND], fit[RUNG] = (
            decay.max() - decay.min() + 0.1,
            decay.min() + 0.05 * mean,
            60,
        )
        if dark_spread < np.inf:
            fit[BACKGROUND] = dark + 1e-3
        for round_ in range(30):
            gradient[:], fisher[:], fit[DEVIANCE], fit[CHI_SQUARE], flat = 0.0, 0.0, 0.0, 0.0, 0.0
            for k in range(len(decay)):
                share, by_rung, by_phase = _look_up(table, fit[RUNG], opens[k] - fit[DELAY])
                model = fit[AMPLITUDE] * share + fit[BACKGROUND]
                slopes[0], slopes[2], slopes[3] = share, fit[AMPLITUDE] * by_rung, -fit[AMPLITUDE] * by_phase
                weight = 1 / (model + 0.02)
                for a in range(4):
                    gradient[a] += slopes[a] * (decay[k] - model) * weight
                    for b in range(4):
                        fisher[a, b] += slopes[a] * slopes[b] * weight
                fit[DEVIANCE] += 2 * (model - decay[k] + decay[k] * math.log(max(decay[k], 1.0) / model))
                fit[CHI_SQUARE] += (decay[k] - model) ** 2 * weight / (len(decay) - 4)
                flat += 2 * decay[k] * math.log(max(decay[k], 1.0) / mean)
            fit[SIGNAL] = math.sqrt(max(flat - fit[DEVIANCE], 0.0))
            gradient[3] -= (fit[DELAY] - delay) / spread**2
            fisher[3, 3] += 1 / spread**2
            gradient[1] -= (fit[BACKGROUND] - dark) / dark_spread**2
            fisher[1, 1] += 1 / dark_spread**2
            for a in range(3):
                fisher[a, a] = fisher[a, a] * (1 + 1e-9) + 1e-9
            covariance = np.linalg.inv(fisher)
            step = covariance @ gradient
            fit[BACKGROUND_STD], fit[RUNG_STD] = (
                math.sqrt(abs(covariance[1, 1])),
                math.sqrt(abs(covariance[2, 2])),
            )
            if step @ gradient < 1e-3:
                break
            step *= min(
                1.0 if round_ < 10 else 0.5, 8 / (abs(step[2]) + 1e-9), 2 * spread / (abs(step[3]) + 1e-12)
            )
            fit[AMPLITUDE] = max(fit[AMPLITUDE] + step[0], 0.2 * fit[AMPLITUDE])
            fit[BACKGROUND] = max(fit[BACKGROUND] + step[1], 0.2 * fit[BACKGROUND])
            fit[RUNG] = min(max(fit[RUNG] + step[2], 0.0), len(table) - 1.0)
            fit[DELAY] += step[3]
    return out
