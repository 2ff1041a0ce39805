"""Estimators built on weighted sums of the counts: least squares, centre of mass and the phasor.

They take the background and the clocks from the likelihood fit. A map that is not linear in such sums is
taken along its tangent at the neighbours' value, so that it stays a photon sum.
"""

from collections.abc import Callable

import numpy as np

from flimfuse.processing.lifetime.binning import LOG_STEP
from flimfuse.processing.lifetime.instrument import SHAPE
from flimfuse.processing.lifetime.neighbours import belief
from flimfuse.processing.lifetime.result import Estimates
from flimfuse.processing.lifetime.single import SingleFit

PHASOR_MAPS = ("lifetime", "modulation_lifetime", "phasor_g", "phasor_s")
STEP = 1e-6  # of numerical derivatives
_LEAST_SQUARES_STEPS = 6


class Signal:
    """The ``counts`` of all pixels less their background, and their means, as (pixel, bin)."""

    def __init__(self, single: SingleFit) -> None:
        self._single, self.steady = single, single.pixels.cover * single.pixels.instrument.binning.flat
        self.counts = single.pixels.counts - single.background[:, None] * self.steady

    def decay(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One counted photon's decay at these rows, and its slope along them."""
        shape, slope = np.array(self._single.pixels.instrument.decays_at(rows)) * self._single.pixels.cover
        seen = shape.sum(axis=1, keepdims=True) + 1e-20
        return shape / seen, (slope - shape / seen * slope.sum(axis=1, keepdims=True)) / seen

    def mean(self, decay: np.ndarray) -> np.ndarray:
        """The expected counts per photon of this decay."""
        return decay + self._single.ratio[:, None] * self.steady + 1e-9

    def average(self, weights: np.ndarray, decay: np.ndarray) -> np.ndarray:
        """How far the mean of ``weights`` over each pixel's photons lies from that over ``decay``."""
        excess = dot(weights, self.counts) - dot(weights, decay) * self.counts.sum(axis=1)
        return excess / self._single.photons


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...k,...k->...", first, second)


def along_tangents(single: SingleFit, own: np.ndarray, covariance: np.ndarray, maps: Callable) -> tuple:
    """Values and errors (map, pixel) of ``maps`` of the photon sums ``own`` (sum, pixel).

    ``covariance`` is (sum, sum, pixel). The tangent is at the neighbours' sums, or at a bright pixel's own if
    they clearly differ.
    """
    pixels, photons = single.pixels, single.photons * single.usable
    at = np.array([pixels.local_mean(x * photons, photons, x @ photons / photons.sum()) for x in own], float)
    sigmas = (own - at) / np.sqrt(np.einsum("iip->ip", covariance) + 1e-30)
    at += pixels.bright * belief(sigmas).max(axis=0) * (own - at)
    values = maps(at)
    slopes = np.array([maps(at + step) - values for step in STEP * np.eye(len(at))[..., None]]) / STEP
    variances = np.einsum("imp,ijp,jmp->mp", slopes, covariance, slopes)
    return values + np.einsum("imp,ip->mp", slopes, own - at), np.sqrt(np.abs(variances))


def least_squares(single: SingleFit) -> Estimates:
    """Minimise the sum over the cube's bins of (count − model)², unweighted, with the sandwich error.

    A faint pixel takes one Gauss–Newton step from its neighbours' lifetime.
    """
    instrument, signal, rows = single.pixels.instrument, Signal(single), single.rows
    per_bin = 1 / np.where(signal.steady > 0, signal.steady, np.inf)
    for done in range(_LEAST_SQUARES_STEPS if single.pixels.bright.any() else 1):
        decay, slope = signal.decay(rows)
        overlap = dot(per_bin * decay, slope) / (dot(per_bin * decay, decay) + 1e-30)
        weights = slope - decay * overlap[:, None]
        weights *= per_bin / (dot(per_bin * weights, slope) + 1e-20)[:, None]
        step = signal.average(weights, decay)
        if done == 0:
            reference = instrument.lifetime_at(rows)
            lifetime = reference * (1 + LOG_STEP * step)
            variance = (LOG_STEP * reference) ** 2 * dot(weights**2, signal.mean(decay)) / single.photons
        rows = np.clip(rows + np.clip(step, -3, 3), 0, len(instrument.table) - 1)
    lifetime = np.where(single.pixels.bright, instrument.lifetime_at(rows), lifetime)
    return {"lifetime": (lifetime, np.sqrt(variance + single.extra_variance), single.shared_std)}


def centre_of_mass(single: SingleFit) -> Estimates:
    """The lifetime whose decay has the same mean arrival time, under this response, period and window."""
    instrument, signal = single.pixels.instrument, Signal(single)
    binning, (decay, _) = instrument.binning, signal.decay(single.rows)
    begins = instrument.centre_ns - 3 * instrument.sigma_ns - binning.step_ns
    times = ((binning.times_ns - begins) % binning.period_ns).astype(np.float32)
    curve = np.minimum.accumulate((instrument.table[:, SHAPE] @ (times * instrument.cover))[::-1])[::-1]
    curve = curve + 1e-6 * binning.lifetimes_ns
    centre = np.interp(instrument.lifetime_at(single.rows), binning.lifetimes_ns, curve)
    variance = dot((times - dot(decay, times)[:, None]) ** 2, signal.mean(decay)) / single.photons

    def lifetime(at: np.ndarray) -> np.ndarray:
        return np.interp(at, curve, binning.lifetimes_ns)

    own = centre + signal.average(times, decay)
    (value,), (error,) = along_tangents(single, own[None], variance[None, None], lifetime)
    return {"lifetime": (value, np.sqrt(error**2 + single.extra_variance), single.shared_std)}


def phasor(single: SingleFit) -> Estimates:
    """g + is = Σ n exp(iωt) / Σ n at the laser's frequency, divided by the same for the response.

    One exponential lies at 1 / (1 − iωτ). The pixel's own stands in for the parts of the period that were not
    measured. The phase lifetime is s / (ωg), and the modulation lifetime √(1 / (g² + s²) − 1) / ω.
    """
    instrument, signal = single.pixels.instrument, Signal(single)
    binning, response = instrument.binning, instrument.response
    omega = 2 * np.pi / binning.period_ns
    centres = response.start_ns + response.step_ns * (np.arange(len(response.weights)) + 0.5)
    reference = np.average(np.exp(1j * omega * centres), weights=response.weights)
    reference *= np.sinc(response.step_ns / binning.period_ns)
    waves = (np.exp(1j * omega * binning.times_ns) * np.sinc(binning.flat) / reference).astype(np.complex64)

    # The waves, plus as much of the likelihood's score as makes them follow one exponential exactly.
    (decay, slope), turn = signal.decay(single.rows), 1j * omega * instrument.lifetime_at(single.rows)
    mean = signal.mean(decay)
    score = slope / mean
    score -= dot(score, decay)[:, None]
    unseen = (LOG_STEP * turn / (1 - turn) ** 2 - slope @ waves) / (dot(score, slope) + 1e-20)
    weights = waves - (decay @ waves)[:, None] + unseen[:, None] * score
    parts = np.array([weights.real, weights.imag])
    point = 1 / (1 - turn) + signal.average(weights, decay)
    point = np.array([point.real, point.imag])
    by_lifetime = 1j * omega / (1 - turn) ** 2
    by_lifetime = np.array([by_lifetime.real, by_lifetime.imag])
    covariance = np.einsum("ipk,jpk->ijp", parts * mean, parts) / single.photons
    covariance += by_lifetime * by_lifetime[:, None] * single.extra_variance

    def maps(at: np.ndarray) -> np.ndarray:
        g, s = at
        with np.errstate(invalid="ignore", divide="ignore"):
            phase = np.where((g > 0) & (s > 0), s / (omega * g), np.nan)
            return np.array([phase, np.sqrt(1 / (g**2 + s**2) - 1) / omega, g, s])

    values, errors = along_tangents(single, point, covariance, maps)
    _, shared = along_tangents(single, point, by_lifetime * by_lifetime[:, None] * single.shared_std**2, maps)
    return dict(zip(PHASOR_MAPS, zip(values, errors, np.minimum(shared, errors), strict=True), strict=True))
