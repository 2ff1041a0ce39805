"""One lifetime in every pixel: the default method, and the start of all others.

A faint pixel's value is its photon sum, τ₀ + Σ w·(n − background) / photons, with weights chosen for its
neighbours' lifetime τ₀. A bright pixel's is its own maximum-likelihood fit. Either way the error is that
expected at τ₀, unless a bright pixel clearly differs: an error that followed the pixel's own value would
give short values more weight than long ones.
"""

import math

import numpy as np

from flimfuse.processing.lifetime.binning import LOG_STEP
from flimfuse.processing.lifetime.bright import fit_bright
from flimfuse.processing.lifetime.instrument import SHIFT
from flimfuse.processing.lifetime.neighbours import FAR, belief
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.scoring import photon_sums
from flimfuse.processing.lifetime.weights import LEAST_RATIO, RATIO_STEP, ROW_STRIDE, lifetime_weights

_LEAST_SIGNAL = 0.1  # of its expected counts, that a pixel is credited with, so that its weight is positive
_WORST_HOT_ERROR = 0.3  # relative; a hot pixel that is known less well would show as a spot
_FLAT_SPAN = 0.7  # of the window: a slower decay looks flat
_FLAT_RATIO = 1.4  # times its neighbours' lifetime, from which such a pixel is unlike them
_FLAT_COUNTS = 120  # with fewer, noise alone gives such values
_OWN_NOISE = 0.25  # photons' worth of the expected variance that is mixed into a pixel's measured one
_SUM_ERROR = 0.002  # relative, of the sums of one exponential, on top of any misfit of the pooled decay
_MOST_WIDENING = 20  # that one pixel counts for
_WIDENING_PHOTONS = 100  # that an image must hold before its own scatter counts for half


class SingleFit:
    """Flat maps over all ``pixels``, which mean something where ``usable``.

    ``photons`` are those in the merged bins, and ``background`` what was taken off them. ``rows`` is the
    decay at which errors are judged, and ``ratio`` the background per photon. ``lifetime`` and
    ``mean_lifetime`` are (value, error, shared error); the error of the mean omits the shared one.
    ``extra_variance`` is the lifetime's through all but photon noise. Mixtures need the pooled ``misfit``.
    """

    def __init__(self, pixels: Pixels, misfit: float = 1.0) -> None:
        self.pixels = pixels
        instrument, counts, own = pixels.instrument, pixels.survey.counts, pixels.background
        self.background, expected = _charged(pixels)
        signal = np.maximum(expected - pixels.steady, _LEAST_SIGNAL * expected) + 1e-6
        bright, fit, self.rows, delays, delay_variance = fit_bright(pixels)
        self.ratio, self.delays_ns = np.maximum(own.level, 0) / signal, pixels.delays_ns + delays

        weights, reference = lifetime_weights(instrument), instrument.lifetime_at(self.rows)
        row = np.minimum(np.rint(self.rows / ROW_STRIDE), len(weights) - 1)
        column = np.rint(np.log(np.maximum(self.ratio / LEAST_RATIO, 1)) / math.log(RATIO_STEP))
        choice = (row * weights.shape[1] + np.minimum(column, weights.shape[1] - 1)).astype(np.intp)
        sums = photon_sums(instrument, pixels.counts, pixels.cover, weights, choice, self.rows, own.level)
        photons = np.maximum(counts - self.background * sums.steady, counts * signal / (2 * expected + 1e-6))
        self.photons, self.chi_square = photons + 1e-9, sums.chi_square
        variance = (sums.decay_variance + self.ratio * sums.flat_variance) / self.photons

        def summed(of_counts: np.ndarray, of_flat: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, ...]:
            """The value, its slope by background, and the variance that the photons themselves show."""
            excess = (of_counts - self.background * of_flat) / self.photons
            scatter = np.maximum(squares * counts / self.photons**2 - excess**2, 0)
            usual = variance * (pixels.trust @ squares) / (pixels.trust @ sums.count_variance + 1e-20)
            measured = (scatter + _OWN_NOISE * usual) / (np.maximum(counts - 1, 0) + _OWN_NOISE)
            return reference + excess - sums.of_delay * delays, of_flat / self.photons, measured

        # A mixture scatters more than one exponential does.
        lifetime, by_background, measured = summed(sums.of_counts, sums.of_flat, sums.count_variance)
        weight = photons * pixels.trust * pixels.lit
        wider = np.minimum(measured / (variance + 1e-30) - 1, _MOST_WIDENING)
        widening = weight @ wider / (weight.sum() + _WIDENING_PHOTONS)

        covariance, terms = instrument.shared_covariance, pixels.terms * ~own.hot
        of_level = np.einsum("tp,tp->p", covariance[:SHIFT, :SHIFT] @ terms, terms) + own.patch_variance
        between, of_delay = 2 * covariance[SHIFT, :SHIFT] @ terms, covariance[SHIFT, SHIFT] * sums.of_delay**2

        def other_variances(by_background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Through the shared values, and through the pixel's own background and clock."""
            shared = np.abs(by_background * (by_background * of_level + sums.of_delay * between) + of_delay)
            return shared, by_background**2 * own.own_variance + sums.of_delay**2 * delay_variance

        mean, mean_by_background, measured = summed(*sums.for_regions)
        shared, private = other_variances(mean_by_background)
        self.mean_lifetime = mean, np.sqrt(measured + private), np.sqrt(shared)
        if len(bright):
            at_rows, at_fit = instrument.row_error(np.array([self.rows[bright], fit.row]))
            per_row = LOG_STEP * reference[bright] * at_rows / at_fit
            lifetime[bright], delay_variance[bright] = instrument.lifetime_at(fit.row), 0
            variance[bright], by_background[bright] = per_row**2 * fit.variance, -per_row * fit.slope
        # One exponential reads a mixture short. If the image's values clearly do, each gains its patch's gap.
        gap, slack = mean - lifetime, (_SUM_ERROR + misfit) * weight @ pixels.nearby_ns
        mixed = belief(np.maximum(weight @ gap / (np.linalg.norm(weight * gap) + slack + 1e-9), 0))
        lifetime += mixed * pixels.around.mean(gap, 1, weight, FAR)
        shared, private = other_variances(by_background + mixed * (mean_by_background - by_background))
        self.extra_variance, self.shared_std = shared + private, np.sqrt(shared)
        error = np.sqrt((1 + max(widening, 0)) * variance + self.extra_variance)
        self.lifetime = lifetime, error, self.shared_std
        spot = pixels.swamped & (error > _WORST_HOT_ERROR * pixels.nearby_ns)
        # A pixel that outshines its neighbours with a decay as slow as the window is long is hot.
        slowest = np.maximum(_FLAT_SPAN * instrument.binning.span_ns, _FLAT_RATIO * pixels.nearby_ns)
        slow = np.where(pixels.bright, lifetime, mean) > slowest
        spot |= pixels.outshines & slow & (counts > _FLAT_COUNTS)
        self.usable = pixels.lit & ~spot & (error > 0)


def _charged(pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """The background to take off each pixel, and the counts that it is expected to hold.

    A pixel with no counts has no value, yet its background must come off a region's sum. It is charged to the
    pixels nearby with one count, which are the likeliest to be as dim (Robbins 1956).
    """
    counts, level, expected = pixels.survey.counts, pixels.background.level, pixels.expected
    empty, single = pixels.sensor.working & (counts <= 0), (counts > 0) & (counts < 1.5)
    singles, owed, empties = (pixels.around.total(image, FAR) for image in (single, level * empty, empty))
    dimmer = np.where(single, np.minimum(expected, 2 * singles / (empties + 1e-3)), expected)
    return level + single * owed / np.maximum(singles, 1), dimmer
