"""Pixels' clocks that no calibration accounts for: whether they differ, and how late each one is."""

import math

import numpy as np

from flimfuse.core.decay import arrival_cdf
from flimfuse.processing.lifetime.instrument import Instrument
from flimfuse.processing.lifetime.neighbours import Neighbourhood
from flimfuse.processing.lifetime.pixels import ALONE, Pixels, shows_delay
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.weights import delay_weights
from flimfuse.processing.lifetime.window import LEAST_BINS

_PATCH = 9  # the side, in pixels, over which a fainter pixel's delay is found
_SKEW_SIGMAS = 5.0
_REACH_SIGMAS = 4.5
_SLIGHT, _WIDE = 0.15, 0.4  # of the rise: a skew too small to harm, and one too large to be the specimen's
_SEARCH_BINS, _SEARCH_DELAYS = 48, 65
_MIXED_IN = 0.03  # the share of steady light in the template, so that one early photon does not decide


def skew_of(pixels: Pixels, widened: bool) -> float:
    """The rms delay between pixels, or 0 if none shows.

    The sum x = Σ w·n has the mean N·delay and the variance Σ w²·n. Differences between adjacent pixels
    count first, since a specimen's fast components look like a delay, but vary smoothly. A smooth delay
    counts only if it has ``widened`` the pooled rise.
    """
    instrument, weights = pixels.instrument, delay_weights(pixels.instrument)
    usable = np.flatnonzero(pixels.alive & ~pixels.background.hot)
    counts = pixels.counts[usable]
    photons = np.maximum(pixels.expected - pixels.steady, 0)[usable] + 1e-3
    if len(usable) < 16:
        return 0.0
    scale = 1 / np.sqrt(photons + np.median(photons))  # so that the brightest do not decide alone
    x, noise = counts @ weights, counts @ weights**2
    x -= x.sum() / counts.sum() * counts.sum(axis=1)
    size, between = np.mean((photons * scale) ** 2), np.diff(x) ** 2 / 2 - (noise[1:] + noise[:-1]) / 2
    excess, chance = (x**2 - noise) * scale**2, _SKEW_SIGMAS * np.sqrt(np.mean((noise * scale**2) ** 2))
    between *= scale[1:] * scale[:-1]
    for evidence, least in ((between, _SLIGHT), (excess, _WIDE if widened else np.inf)):
        error = min(evidence.std(), chance) / math.sqrt(len(evidence))
        if evidence.mean() > max(_SKEW_SIGMAS * error, size * (least * instrument.edge_ns) ** 2):
            return min(math.sqrt(max(excess.mean(), evidence.mean()) / size), instrument.binning.span_ns / 8)
    return 0.0


def mostly_bright(sensor: Sensor, instrument: Instrument) -> bool:
    """Whether those pixels hold most of the photons."""
    photons = np.minimum(sensor.totals, np.percentile(sensor.totals, 99) + ALONE)  # less any hot pixels
    return bool(photons @ shows_delay(sensor, instrument) > photons.sum() / 2)


def find_delays(sensor: Sensor, instrument: Instrument) -> np.ndarray:
    """The mean of each delay d under its posterior, exp(Σ n log p(t − d) − d² / 2 skew²), over the rise.

    Unlike the most likely delay, which waits for the first photon, that mean is right on average.
    """
    step, period, skew = sensor.bin_width_ns, sensor.period_ns, instrument.skew_ns
    reach = min(_REACH_SIGMAS * skew, instrument.binning.span_ns / 3)
    delays = np.linspace(-reach, reach, _SEARCH_DELAYS)
    before = reach + 3 * instrument.sigma_ns + step
    ends = instrument.centre_ns + np.array([-before, before + instrument.binning.span_ns / 10])
    first, stop = np.rint(np.clip(ends, *sensor.window_ns) / step)
    if stop - first < LEAST_BINS:
        return np.zeros(sensor.size, np.float32)
    edges = step * np.arange(first, stop + 1, math.ceil((stop - first) / _SEARCH_BINS))
    counts, cover = sensor.gather(np.arange(sensor.size), edges)
    flat = (cover[0] * np.diff(edges) / period).astype(np.float32)
    if (rest := sensor.counted_share - flat.sum()) > 0.2:
        # A hot pixel's window opens with an edge of its own, until the level far from the rise is taken off.
        level = (sensor.totals - counts.sum(axis=1)) / np.float32(rest)
        counts = np.maximum(counts - level[:, None] * flat, 0)

    times = (edges - delays[:, None]).ravel()
    arrived = arrival_cdf(instrument.components_ns, times, instrument.response, period)
    shares = np.abs(np.diff((instrument.fractions @ arrived).reshape(len(delays), -1)))
    shares = shares * (flat > 0) + _MIXED_IN * flat + 1e-12
    log_posterior = np.log(shares / shares.sum(axis=1, keepdims=True)).astype(np.float32) @ counts.T
    faint = ~(shows_delay(sensor, instrument) & instrument.lined_up) & (sensor.totals > 0)
    if faint.any():  # They take their neighbours' delay, in which no one neighbour counts for much.
        around, weight = Neighbourhood(sensor.shape), 1 / (1 + sensor.totals / ALONE)
        for image in log_posterior:
            np.copyto(image, around.others(image * weight, _PATCH), where=faint)
    log_posterior -= ((delays / skew) ** 2 / 2).astype(np.float32)[:, None]
    posterior = np.exp(np.maximum(log_posterior - log_posterior.max(axis=0), -30))
    return delays.astype(np.float32) @ posterior / posterior.sum(axis=0)
