"""A cube's pixels on the merged bins, with what their neighbours say of each.

Whatever sets a pixel's weight, or decides whether it is kept, comes from its number of counts and from its
neighbours. When its own photons arrived must have no say, or means over faint pixels would be biased.
"""

import math
from functools import cached_property, partial

import numpy as np

from flimfuse.core.kernels import finite_kernel
from flimfuse.processing.lifetime.background import Survey, find_background
from flimfuse.processing.lifetime.binning import BINS
from flimfuse.processing.lifetime.instrument import DARK, SHIFT, STEADY, Instrument
from flimfuse.processing.lifetime.neighbours import FAR, NEAR, Neighbourhood
from flimfuse.processing.lifetime.scoring import own_background
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.weights import skew_leak, survey_weights

_BRIGHT = 16  # photons, as if free of background, from which a pixel's own fit is unbiased and less noisy
ALONE = 35  # photons from which a pixel's own rise shows its delay
_BRISK = 0.22  # of the window: a slower decay tells less with each photon, and needs more of them
GAUSSIAN_PHOTONS = 60  # with fewer, a pixel's own decay is too skewed to judge it or to set its weight
_PRIOR_PHOTONS = 60  # that a neighbourhood must hold to count as much as the wider one around it
_ROOT_REACH = 1.25  # 2.5 σ of a count's root, within which a pixel is taken to be as bright as its neighbours
_DEAD_COUNTS = 7  # expected of a pixel that shows none: chance does that to one in 1,000
_OUTSHINING = 1.4  # times its neighbours' photons, which a pixel must hold to be dropped as hot
_DECAY_SIGMAS = 4.5
_DARK_DRIFT = 0.05  # by which dark counts change with temperature after a calibration


class Pixels:
    """``counts`` and ``cover`` are (pixel, bin), and ``delays_ns`` have been taken out of them.

    ``terms`` are what STEADY, AFTERPULSING and DARK multiply. ``trust`` is a pixel's weight in its
    neighbours' sums: little if it is hot. ``expected`` is the count that their light would give it, unless
    its own rules that out. It is ``alive`` if it counts or may be empty by chance, and ``bright`` if it can
    be fitted alone. ``nearby_ns`` is its neighbours' lifetime. A hot one is ``swamped`` if it ``outshines``
    them and a third of its counts are dark.
    """

    def __init__(
        self, sensor: Sensor, instrument: Instrument, delays_ns: np.ndarray | float = 0.0, read: tuple = ()
    ) -> None:
        self.sensor, self.instrument, self.delays_ns = sensor, instrument, delays_ns
        edges, around = instrument.binning.edges_ns, Neighbourhood(sensor.shape)
        self.counts, self.cover = read or sensor.gather(np.arange(sensor.size), edges, delays_ns)
        weights, leaks = survey_weights(instrument)
        sums = np.empty((len(Survey._fields), sensor.size), np.float32)
        usual = np.array([instrument.mean_shape, instrument.cover], np.float32)
        _survey(self.counts, self.cover, weights.T.copy(), usual, sums)
        self.around, self.survey, counts = around, Survey(*sums), sums[0]

        dark = np.zeros_like(counts) if sensor.calibration is None else sensor.calibration.dark_counts.ravel()
        self.terms = np.array([sensor.kept, sensor.totals, dark * sensor.kept]) * sensor.working
        self.model = instrument.values[:SHIFT].astype(np.float32) @ self.terms
        fit, known = partial(own_background, instrument, self.counts, self.cover), np.mean(dark > 0) > 0.5
        if instrument.lined_up:
            leaks = leaks[:, None] + np.float32(skew_leak(instrument)) * ~shows_delay(sensor, instrument)
        self.background = find_background(self.survey, self.model, leaks, around, fit, bool(known))
        flat = instrument.binning.flat * instrument.cover @ weights
        self.steady = flat[0] * np.maximum(self.background.level, 0)
        self.photons, self.lifetimes = sums[:2] - flat[:2, None] * self.background.level

        self.trust = (sensor.working & ~self.background.hot) / (1 + self.steady / (counts.mean() + 1e-6))
        nearby, root = np.maximum(around.mean(self.photons, 1, self.trust, NEAR), 0), np.sqrt(counts + 3 / 8)
        nearby += self.steady
        self.expected = nearby.clip(np.maximum(root - _ROOT_REACH, 0) ** 2, (root + _ROOT_REACH) ** 2)
        self.alive = sensor.working & ((counts > 0) | (nearby < _DEAD_COUNTS))
        self.outshines = counts > _OUTSHINING * np.maximum(nearby - self.steady, 0)
        self.swamped = self.background.hot & self.outshines & (3 * self.steady > counts)
        self.nearby_ns = self.local_mean(self.lifetimes, self.photons, instrument.mean_ns)
        self.nearby_ns.clip(*instrument.binning.lifetimes_ns[[2, -8]].tolist(), out=self.nearby_ns)
        enough = _BRIGHT * np.maximum(self.nearby_ns / (_BRISK * instrument.binning.span_ns), 1) ** 2
        self.bright = np.maximum(self.photons, 0) ** 2 > enough * (counts + 4 * self.background.own_variance)

    def under(self, instrument: Instrument) -> "Pixels":
        """The same counts under an instrument with the same bins."""
        return Pixels(self.sensor, instrument, self.delays_ns, (self.counts, self.cover))

    def local_mean(self, sums: np.ndarray, photons: np.ndarray, usual: float) -> np.ndarray:
        """Σ sums / Σ photons over each pixel's neighbours, and over more of the image if they are faint."""
        sums, photons = sums * self.trust, photons * self.trust
        mean = (sums.sum() + usual) / (max(photons.sum(), 0) + 1)
        for side in (FAR, NEAR):
            held = np.maximum(self.around.others(photons, side), 0)
            mean = (self.around.others(sums, side) + _PRIOR_PHOTONS * mean) / (held + _PRIOR_PHOTONS)
        return mean

    @cached_property
    def lit(self) -> np.ndarray:
        """The pixels with counts in a neighbourhood that shows a decay.

        One with no more counts than its background needs faint neighbours that do, so that bright ones light
        up no dark surroundings.
        """
        counts, contrast = self.survey.counts, self.survey.contrast
        noise = _DECAY_SIGMAS * np.sqrt(self.steady + self.background.own_variance * self.swamped)
        excess = self.photons - _DARK_DRIFT * float(self.instrument.values[DARK]) * self.terms[DARK]

        def shows_decay(among: np.ndarray, side: int) -> np.ndarray:
            variance = np.abs(self.around.total(counts * among**2, side)) + 1
            return self.around.total(contrast * among, side) > _DECAY_SIGMAS * np.sqrt(variance)

        faint = shows_decay(self.trust * (excess < 2 * (noise + _DEAD_COUNTS)), FAR)
        near = (excess > noise) & (shows_decay(self.trust, FAR) | shows_decay(self.trust, 3))
        alone = (excess > noise) & (contrast > _DECAY_SIGMAS * np.sqrt(counts))
        flat = self.outshines & (contrast < _DECAY_SIGMAS / 2 * np.sqrt(counts))
        flat &= self.photons > GAUSSIAN_PHOTONS
        return self.sensor.working & (counts > 0) & (alone | ((near | faint) & ~self.swamped & ~flat))


def shows_delay(sensor: Sensor, instrument: Instrument) -> np.ndarray:
    """The pixels whose own rise shows their delay. A fainter one would be lined up on its noise."""
    steady = float(instrument.values[STEADY]) * sensor.counted_share
    return sensor.totals > ALONE + steady + 2 * math.sqrt(steady)


@finite_kernel
def _survey(
    counts: np.ndarray, cover: np.ndarray, weights: np.ndarray, usual: np.ndarray, out: np.ndarray
) -> None:
    """Each pixel's ``Survey``. The ``usual`` decay stands in where its cover differs from the usual one."""
    for i in range(len(counts)):
        total = noise = lifetime = contrast = steady = np.float32(0)
        for k in range(BINS):
            total, noise = total + counts[i, k], noise + weights[4, k] * counts[i, k]
        for k in range(BINS):
            n = counts[i, k] + total * usual[0, k] * (usual[1, k] - cover[i, k])
            lifetime, contrast = lifetime + weights[1, k] * n, contrast + weights[2, k] * n
            steady += weights[3, k] * n
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i] = total, lifetime, contrast, steady, noise
