"""A cube's pixels on the merged bins, with what their neighbours say of each.

Whatever sets a pixel's weight, or decides whether it is kept, comes from its number of counts and from its
neighbours. When its own photons arrived must have no say, or means over faint pixels would be biased.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from flimfuse.processing.lifetime.background import Background, Survey, find_background
from flimfuse.processing.lifetime.instrument import DARK, SHIFT, Instrument
from flimfuse.processing.lifetime.likelihood import own_background
from flimfuse.processing.lifetime.neighbours import Neighbourhood
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.weights import steady_leaks, survey_weights

NEAR, FAR = 5, 15  # sides of the neighbourhoods, in pixels
BRIGHT = 60  # photons, as if free of background, from which a pixel's own likelihood is nearly Gaussian
_PRIOR_PHOTONS = 60  # that a neighbourhood must hold to count as much as the wider one around it
_COUNT_SIGMAS = 2.5  # within which a pixel is taken to be as bright as its neighbours
_DEAD_COUNTS = 7  # expected of a pixel that shows none: chance does that to one in 1,000
_DECAY_SIGMAS = 4.5
_DARK_DRIFT = 0.05  # by which dark counts change with temperature after a calibration


@dataclass(frozen=True, eq=False)
class Pixels:
    """``counts`` and ``cover`` are (pixel, bin); ``delays_ns`` have been taken out of them."""

    sensor: Sensor
    instrument: Instrument
    counts: np.ndarray
    cover: np.ndarray
    delays_ns: np.ndarray

    @cached_property
    def around(self) -> Neighbourhood:
        return Neighbourhood(self.sensor.shape)

    @cached_property
    def survey(self) -> Survey:
        """The image's mean decay stands in where a pixel's cover differs from the mean."""
        instrument, weights = self.instrument, survey_weights(self.instrument)
        usual = weights * instrument.mean_shape.astype(np.float32)[:, None]
        sums = weights.T @ self.counts.T
        sums[1:4] += sums[0] * (instrument.cover @ usual[:, 1:4])[:, None] - sums[0] * (
            usual[:, 1:4].T @ self.cover.T
        )
        flat = (instrument.binning.flat * instrument.cover) @ weights
        return Survey(
            *sums, flat_counts=float(flat[0]), flat_lifetimes=float(flat[1]), leaks=steady_leaks(instrument)
        )

    @cached_property
    def terms(self) -> np.ndarray:
        """What STEADY, AFTERPULSING and DARK multiply, as (3, pixel). Pile-up thins steady light."""
        sensor, known = self.sensor, self.sensor.calibration
        dark = 0 if known is None else known.dark_counts.ravel()
        return np.array([sensor.kept, sensor.totals, dark * sensor.kept], np.float32) * sensor.working

    @cached_property
    def background(self) -> Background:
        model = self.instrument.values[:SHIFT].astype(np.float32) @ self.terms
        dark_known = np.count_nonzero(self.terms[DARK]) > self.sensor.size / 2
        own_fit = partial(own_background, self.instrument, self.counts, self.cover)
        return find_background(self.survey, model, self.around, own_fit, bool(dark_known))

    @cached_property
    def steady_counts(self) -> np.ndarray:
        return self.survey.flat_counts * np.maximum(self.background.level, 0)

    @cached_property
    def trust(self) -> np.ndarray:
        """Each pixel's weight in its neighbours' sums: little if it is hot."""
        usual = self.survey.counts.mean() + 1e-6
        return (self.sensor.working & ~self.background.hot) / (1 + self.steady_counts / usual)

    @cached_property
    def _nearby_counts(self) -> np.ndarray:
        light = self.around.others((self.survey.counts - self.steady_counts) * self.trust, NEAR)
        light /= np.maximum(self.around.others(self.trust, NEAR), 1e-3)
        return np.maximum(light, 0) + self.steady_counts

    @cached_property
    def expected_counts(self) -> np.ndarray:
        """What its neighbours' light would give a pixel, unless its own count rules that out."""
        own, reach = (
            np.sqrt(np.abs(self.survey.counts) + 3 / 8),
            _COUNT_SIGMAS / 2,
        )  # A count's root has σ = ½.
        return np.clip(self._nearby_counts, np.maximum(own - reach, 0) ** 2, (own + reach) ** 2)

    @cached_property
    def alive(self) -> np.ndarray:
        """The pixels that count, or may be empty by chance."""
        return self.sensor.working & ((self.survey.counts > 0) | (self._nearby_counts < _DEAD_COUNTS))

    @cached_property
    def bright(self) -> np.ndarray:
        """The pixels that can be fitted on their own."""
        photons = np.maximum(self.survey.counts - self.steady_counts, 0)
        return photons**2 > BRIGHT * (self.survey.counts + 4 * self.background.own_variance)

    def local_mean(self, sums: np.ndarray, photons: np.ndarray, usual: float) -> np.ndarray:
        """Σ sums / Σ photons over each pixel's neighbours, and over more of the image if they are faint."""
        sums, photons = sums * self.trust, photons * self.trust
        mean = (sums.sum() + usual) / (max(photons.sum(), 0) + 1)
        for side in (FAR, NEAR):
            held = np.maximum(self.around.others(photons, side), 0)
            mean = (self.around.others(sums, side) + _PRIOR_PHOTONS * mean) / (held + _PRIOR_PHOTONS)
        return mean

    @cached_property
    def nearby_ns(self) -> np.ndarray:
        """The lifetime of each pixel's neighbours."""
        photons, lifetimes = self.survey.less(self.background.level)
        mean = self.local_mean(lifetimes, photons, self.instrument.mean_ns)
        return mean.clip(*self.instrument.binning.lifetimes_ns[[2, -8]].tolist())

    @cached_property
    def lit(self) -> np.ndarray:
        """The pixels with counts in a neighbourhood that shows a decay.

        One with no more counts than its background needs faint neighbours that do, so that bright ones light
        up no dark surroundings.
        """
        counts, contrast, background = self.survey.counts, self.survey.contrast, self.background
        drift = _DARK_DRIFT * float(self.instrument.values[DARK]) * self.terms[DARK]
        noise = np.sqrt(self.steady_counts + background.own_variance)
        excess = counts - self.steady_counts - drift
        usable = self.sensor.working & (counts > 0)

        def shows_decay(among: np.ndarray) -> np.ndarray:
            sums, variances = contrast * among, counts * among**2
            scores = [
                self.around.total(sums, side) / np.sqrt(np.abs(self.around.total(variances, side)) + 1)
                for side in (3, FAR)
            ]
            return np.maximum(*scores) > _DECAY_SIGMAS

        stands_out = usable & (excess > _DECAY_SIGMAS * noise)
        alone = contrast > _DECAY_SIGMAS * np.sqrt(np.abs(counts))
        lit = stands_out & (alone | (shows_decay(self.trust) & ~background.hot))
        if (usable & ~stands_out).any():
            faint = excess < 2 * (_DECAY_SIGMAS * noise + _DEAD_COUNTS)
            lit |= usable & ~background.hot & shows_decay(self.trust * faint)
        return lit


def read_pixels(sensor: Sensor, instrument: Instrument, delays_ns: np.ndarray | None = None) -> Pixels:
    """The one pass that takes the cube to the instrument's bins."""
    readout = sensor.readout(np.arange(sensor.size), instrument.binning.edges_ns, delays_ns)
    delays_ns = np.zeros(sensor.size, np.float32) if delays_ns is None else delays_ns
    return Pixels(sensor, instrument, sensor.gather(readout), readout.cover, delays_ns)
