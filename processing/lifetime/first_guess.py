"""Where the pulse is, how wide, and which pixels show it: found from the pooled decay before any fit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from flimfuse.core.decay import Response, bin_shares
from flimfuse.processing.lifetime.response import Estimated, Family, Measured
from flimfuse.processing.lifetime.sensor import Sensor

_LEAST_EVIDENCE = 3.8


@dataclass(frozen=True, eq=False)
class Guess:
    """A starting point. ``contrast`` weights the bins so that steady light sums to zero, with unit variance
    per photon, and a decay to more."""

    family: Family
    shift_ns: float
    background_share: float
    contrast: np.ndarray


def first_guess(sensor: Sensor, response: Response | None) -> Guess | None:
    """Slide decays of many lifetimes along the pooled one and keep the best. None if it is flat."""
    step, period = sensor.bin_width_ns, sensor.period_ns
    first, stop = sensor.counted_bins
    live = sensor.live[first:stop]
    pooled = sensor.pooled[first:stop] * live
    if pooled.sum() < 3:
        return None
    rise_ns = step * _rise_sigma(np.interp(np.arange(len(live)), np.flatnonzero(live), pooled[live]))
    family: Family = Estimated(rise_ns) if response is None else Measured(response)
    span = min(period, len(live) * step)

    # The model's pulse sits at time 0; `lags` are the places in the window that are tried for it.
    lead = min(len(live) // 2, max(0, math.ceil(period / step) - len(live)) + 1)
    lags = np.arange(-lead, min(len(live), math.ceil(period / step)))
    edges = step * np.arange(-lags[-1], len(live) + lead + 1)
    lifetimes = np.append(np.geomspace(step, span, 11), span / 5)
    shapes = bin_shares(lifetimes, edges, _as_pooled(family(-family.centre_ns, 0, 0), sensor), period)

    size = fft.next_fast_len(shapes.shape[1], real=True)
    spectra = fft.rfft(np.array([shapes, shapes**2]), size)
    level = pooled.sum() / live.sum()
    mask, wave = fft.rfft(np.array([live, (pooled - level) * live]), size).conj()
    sums, squares, products = fft.irfft([*(spectra * mask), spectra[0] * wave], size)[
        ..., len(lags) - 1 :: -1
    ]
    variances = np.maximum(squares - sums**2 / live.sum(), 0) + 1e-6 * squares.max(axis=1, keepdims=True)
    evidence = products / np.sqrt(variances * level)
    row, lag = np.unravel_index(np.argmax(evidence), evidence.shape)
    if evidence[row, lag] < _LEAST_EVIDENCE:
        return None
    signal = products[row, lag] / variances[row, lag] * sums[row, lag] / pooled.sum()

    # The template opens early, so that it also suits the pixels whose clocks run ahead.
    start = len(lags) - 1 - lag
    ahead = min(round(min(2.5 * rise_ns, 0.1 * span) / step), int(lag))
    template = shapes[max(int(row), int(np.searchsorted(lifetimes[:-1], span / 5)))]
    template = np.maximum(template[start:][: len(live)], template[start + ahead :][: len(live)])[live]
    contrast = np.zeros(len(sensor.live))
    contrast[first:stop][live] = (template - template.mean()) / template.std()
    shift = (first + lags[lag]) * step - family.centre_ns
    if family.measured:
        shift -= period * round(shift / period)
    return Guess(family, float(shift), float(np.clip(1 - signal, 0.005, 0.9)), contrast)


def _rise_sigma(pooled: np.ndarray) -> float:
    """The σ, in bins, of a Gaussian pulse that would give the decay's rise from 20% to 80%."""
    smoothing = int(np.clip(30 / pooled.max(), 1, max(1, len(pooled) // 32)))
    smooth = uniform_filter1d(pooled, smoothing, mode="wrap")
    backwards = np.minimum.accumulate(np.roll(smooth[::-1], int(np.argmax(smooth)) + 1))[
        : len(pooled) // 2 + 1
    ]
    levels = backwards[-1] + np.array([0.8, 0.2]) * (backwards[0] - backwards[-1])
    high, low = np.interp(-levels, -backwards, np.arange(len(backwards)))
    return max((low - high) / 1.6, 0.3)


def _as_pooled(response: Response, sensor: Sensor) -> Response:
    """The response as the sum over a calibrated array's skewed pixels sees it."""
    if sensor.calibration is None or sensor.calibration.dead.all():
        return response
    steps = np.rint(sensor.calibration.skew_ns[~sensor.calibration.dead][::8] / response.step_ns)
    steps = np.clip(steps, -4096, 4096).astype(np.intp)
    weights = np.convolve(response.weights, np.bincount(steps - steps.min()))
    return Response(weights, response.step_ns, response.start_ns + steps.min() * response.step_ns)
