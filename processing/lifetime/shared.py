"""The shared values, by Poisson maximum likelihood on the groups' decays (global analysis).

Group g has the mean counts  Σ_c a_gc · decay(τ_c, response) + Σ_t θ_t · steady_gt  for a few lifetimes τ_c
that all groups share and the background terms θ. The optimiser sees only shared values: at each of its steps
the amplitudes a ≥ 0 follow by linear least squares (variable projection; Golub and Pereyra 1973).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares, nnls
from scipy.special import xlogy

from flimfuse.processing.lifetime.groups import Groups
from flimfuse.processing.lifetime.instrument import DARK, FLOOR, NUDGE, SHARED, SHIFT, Instrument
from flimfuse.processing.lifetime.priors import Prior

_MOST_COUNTS = 2e7  # beyond which the model's own faults, not noise, limit what is known
_POOR = 1e-4  # deviance per count beyond noise, at which the decays are off by 1%
_MOST_EVALUATIONS = 25
_SETTLED = 2e-3  # the share of the deviance that a step must save: a twentieth of a σ² for one group
_STEP = 1e-4  # of derivatives by log lifetime
_REWEIGHTINGS = 2  # of the amplitudes' least squares, which then is their maximum likelihood


@dataclass(frozen=True, eq=False)
class SharedFit:
    """``deviance`` includes the priors', and has about the mean ``freedom`` if the model is right."""

    instrument: Instrument
    deviance: float
    freedom: float
    poor: bool

    @property
    def dispersion(self) -> float:
        """How many times the noise's variance the misfit is, beyond chance. Real decays are never exact."""
        return max(1.0, self.deviance / (max(self.freedom, 1) + 3 * math.sqrt(2 * max(self.freedom, 1))))


def fit_shared(groups: Groups, start: Instrument, prior: Prior, stray: bool = False) -> SharedFit:
    """Fit the values that ``prior`` leaves free. With ``stray``, each group has steady light of its own."""
    model = _Model(groups, start, prior, stray)
    free, limits = model.free, {"ftol": _SETTLED, "max_nfev": _MOST_EVALUATIONS}
    first = model.first[free]
    with np.errstate(all="ignore"):  # The optimiser tries steps that overflow, and rejects them.
        best = least_squares(model.residuals, first, model.jacobian, model.bounds, x_scale="jac", **limits)
    jacobian, values = model.jacobian(best.x, expected=True), model.values.copy()
    scale = 1 / (np.linalg.norm(jacobian, axis=0) + 1e-30)
    inverse = np.linalg.inv((jacobian * scale).T @ (jacobian * scale) + 1e-12 * np.eye(len(free)))
    covariance = np.zeros((len(values), len(values)))
    covariance[np.ix_(free, free)] = inverse * scale * scale[:, None]

    photons = np.einsum("gkc,gc->c", model.columns, model.amplitudes) + 1e-12
    if stray:  # What the shared terms can stand for goes to them. The rest is found patch by patch.
        light = model.columns[..., -1].sum(axis=1) * model.amplitudes[:, -1]
        terms = model.steady[:, :DARK].sum(axis=2)
        values[:DARK] += nnls(terms / np.sqrt(terms[:, :1]), light / np.sqrt(terms[:, 0]))[0]
    order = np.argsort(values[SHARED:])
    tidy, fractions = np.append(np.arange(SHARED), SHARED + order), photons[order] / photons[order].sum()
    values, covariance, deviance = values[tidy], covariance[np.ix_(tidy, tidy)], 2 * best.cost
    found = replace(start, values=values, covariance=covariance, fractions=fractions)
    freedom = int(np.count_nonzero(model.counts)) - len(free) - model.amplitudes.size
    return SharedFit(found, deviance, freedom, deviance > 2 * abs(freedom) + _POOR * model.counts.sum())


class _Model:
    """Residuals whose squares sum to the deviance, as a function of the free values."""

    def __init__(self, groups: Groups, start: Instrument, prior: Prior, stray: bool) -> None:
        thinning = min(1.0, _MOST_COUNTS / (groups.counts.sum() + 1))
        self.counts, self.steady = thinning * groups.counts, thinning * groups.steady
        self.light = (self.counts.sum(axis=1, keepdims=True) + 1e-9) * groups.cover
        self.start, self.prior, self.stray = start, prior, stray
        low, high = prior.bounds(start)
        self.free, self.first = np.flatnonzero(low < high), np.clip(start.values, low, high)
        self.bounds, self.values = (low[self.free], high[self.free]), np.full(len(low), np.nan)

    def _shares(self, values: np.ndarray, lifetimes_ns: np.ndarray) -> np.ndarray:
        return self.start.binning.shares(lifetimes_ns, self.start.family(*values[SHIFT:SHARED]))

    def _move_to(self, x: np.ndarray) -> None:
        """Find the amplitudes and the mean counts for these free values, unless they are the last ones."""
        if np.array_equal(x, self.values[self.free]):
            return
        self.values, flat = self.first.copy(), self.start.binning.flat
        self.values[self.free] = x
        lifetimes = np.exp(self.values[SHARED:])
        both = self._shares(self.values, np.append(lifetimes, lifetimes * math.exp(_STEP)))
        self.shares, self.slower = both[: len(lifetimes)], np.diff(np.split(both, 2), axis=0)[0] / _STEP
        self.columns = self.light[..., None] * np.vstack([self.shares, flat][: 1 + self.stray]).T
        known = self.values[:SHIFT] @ self.steady + FLOOR * self.light * flat + 1e-9
        self.mean = self.counts + 1
        for _ in range(_REWEIGHTINGS):
            errors = np.sqrt(self.mean)
            problems = zip(self.columns / errors[..., None], (self.counts - known) / errors, strict=True)
            self.amplitudes = np.array([nnls(*problem, maxiter=200)[0] for problem in problems])
            self.mean = known + np.einsum("gkc,gc->gk", self.columns, self.amplitudes)
        deviances = 2 * np.abs(self.mean - self.counts + xlogy(self.counts, self.counts / self.mean))
        self.deviations = np.sign(self.mean - self.counts) * np.sqrt(deviances)

    def residuals(self, x: np.ndarray) -> np.ndarray:
        self._move_to(x)
        return np.concatenate([self.deviations.ravel(), self.prior.residuals(self.values, self.start)[0]])

    def jacobian(self, x: np.ndarray, expected: bool = False) -> np.ndarray:
        """With ``expected``, its square is the Fisher information at known stray light."""
        self._move_to(x)
        values, count = self.values, len(self.shares)
        amplitudes, slopes = self.amplitudes[:, :count], np.zeros((*self.mean.shape, len(values)))
        slopes[..., :SHIFT] = self.steady.swapaxes(1, 2)
        for j in self.free[(self.free >= SHIFT) & (self.free < SHARED)]:
            nudge = NUDGE * (self.start.edge_ns if j == SHIFT else 1)
            nudged = self._shares(values + nudge * np.eye(len(values))[j], np.exp(values[SHARED:]))
            slopes[..., j] = self.light * (amplitudes @ (nudged - self.shares)) / nudge
        slopes[..., SHARED:] = self.light[..., None] * amplitudes[:, None] * self.slower.T

        # Take out what the amplitudes would make up for (Kaufman 1975).
        errors = np.sqrt(self.mean)[..., None]
        slopes = slopes[..., self.free] / errors
        columns = self.columns / errors * (self.amplitudes > 0)[:, None]
        columns = columns[..., :count] if expected else columns
        columns /= np.linalg.norm(columns, axis=1, keepdims=True) + 1e-30
        across = columns.swapaxes(1, 2)
        overlaps = across @ columns + 1e-12 * np.eye(across.shape[1])
        slopes -= columns @ np.linalg.solve(overlaps, across @ slopes)
        if not expected:  # A deviance residual has not quite the slope of Pearson's.
            pearson, far = (self.mean - self.counts) / errors[..., 0], np.abs(self.deviations) > 1e-3
            slopes *= np.divide(pearson, self.deviations, out=np.ones_like(pearson), where=far)[..., None]
        of_priors = self.prior.residuals(values, self.start)[1]
        return np.vstack([slopes.reshape(self.mean.size, -1), of_priors[:, self.free]])
