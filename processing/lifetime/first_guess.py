"""Whether the pooled decay shows a pulse, and where: found before any fit by sliding decays along it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from flimfuse.core.decay import Response, bin_shares
from flimfuse.processing.lifetime.response import Estimated, Family, Measured
from flimfuse.processing.lifetime.sensor import Sensor

_LEAST_EVIDENCE = 3.8  # standard errors; the best of all places and lifetimes seldom reaches it in noise
_LIFETIMES = 12  # from one bin to the whole window
_RISE_SIGMAS = 1.6  # that a decay behind a Gaussian pulse takes from 20% to 80%
_GATE_EDGE_NS = 0.15  # typical of gated SPAD arrays


@dataclass(frozen=True, eq=False)
class Guess:
    """The best single decay on a flat floor. ``unexplained`` is its χ², weighted by the mean count."""

    family: Family
    shift_ns: float
    lifetime_ns: float
    background_share: float
    unexplained: float


def counted_decay(sensor: Sensor) -> np.ndarray:
    """The pooled decay in the bins in which all pixels count, with excluded ones interpolated."""
    live = np.flatnonzero(sensor.live)
    return np.interp(np.arange(*sensor.counted_bins), live, sensor.pooled[live])


def first_guess(sensor: Sensor, response: Response | None, pooled: np.ndarray) -> Guess | None:
    """Regress ``pooled`` on each decay at each delay, by FFT, and keep the best. None if it is flat."""
    step, period, size = sensor.bin_width_ns, sensor.period_ns, len(pooled)
    if pooled.sum() < 3:
        return None
    family: Family
    if response is not None:
        family = Measured(response)
    else:
        family = Estimated(_GATE_EDGE_NS if sensor.gate_ns else step * rise_sigma(pooled), sensor.gate_ns)

    # The model's pulse sits at time 0; `lags` are the places in the window that are tried for it.
    lead = min(size // 2, max(0, math.ceil(period / step) - size)) + 1
    lags = np.arange(-lead, min(size, math.ceil(period / step)))
    edges = step * np.arange(-lags[-1], size + lead + 1)
    lifetimes = np.geomspace(step, min(period, size * step), _LIFETIMES)
    shapes = bin_shares(lifetimes, edges, _as_pooled(family(-family.centre_ns, 0, 0, 0), sensor), period)

    length, wave = fft.next_fast_len(shapes.shape[1], real=True), pooled - pooled.mean()
    spectra = fft.rfft(np.array([shapes, shapes**2, shapes]), length)
    spectra *= fft.rfft(np.array([np.ones(size), np.ones(size), wave]), length).conj()[:, None]
    sums, squares, products = fft.irfft(spectra, length)[..., len(lags) - 1 :: -1]
    variances = np.maximum(squares - sums**2 / size, 0) + 1e-6 * squares.max(axis=1, keepdims=True)
    evidence = products / np.sqrt(variances * pooled.mean())
    best = np.unravel_index(np.argmax(evidence), evidence.shape)
    if evidence[best] < _LEAST_EVIDENCE:
        return None
    signal = products[best] / variances[best] * sums[best] / pooled.sum()
    shift = (sensor.counted_bins[0] + lags[best[1]]) * step - family.centre_ns
    if family.measured:
        shift -= period * round(shift / period)
    unexplained = wave @ wave / pooled.mean() - evidence[best] ** 2
    return Guess(family, float(shift), lifetimes[best[0]], float(np.clip(1 - signal, 0, 1)), unexplained)


def rise_sigma(pooled: np.ndarray) -> float:
    """The σ, in bins, of a Gaussian pulse that would give the decay's rise from 20% to 80%."""
    smoothing = int(np.clip(30 / pooled.max(), 1, max(1, len(pooled) // 32)))  # to 30 counts at the peak
    smooth = uniform_filter1d(pooled, smoothing, mode="wrap")
    return max(fall_time(smooth[::-1]) / _RISE_SIGMAS, 1 / math.sqrt(12))


def fall_time(curve: np.ndarray) -> float:
    """The bins in which a periodic curve falls from 80% to 20%, in the half period after its peak."""
    falling = np.minimum.accumulate(np.roll(curve, -int(np.argmax(curve))))[: len(curve) // 2 + 1]
    levels = falling[-1] + np.array([0.8, 0.2]) * (falling[0] - falling[-1])
    high, low = np.interp(-levels, -falling, np.arange(len(falling)))
    return float(low - high)


def _as_pooled(response: Response, sensor: Sensor) -> Response:
    """The response as the sum over a calibrated array's skewed pixels sees it."""
    if sensor.calibration is None or not sensor.working.any():
        return response
    steps = np.rint(sensor.calibration.skew_ns.ravel()[sensor.working][::8] / response.step_ns)
    steps = np.clip(steps, -4096, 4096).astype(np.intp)
    weights = np.convolve(response.weights, np.bincount(steps - steps.min()))
    return Response(weights, response.step_ns, response.start_ns + steps.min() * response.step_ns)
