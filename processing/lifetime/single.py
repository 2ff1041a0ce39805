"""One lifetime in every pixel: the default method, and the start of all others.

A faint pixel's value is its photon sum, τ₀ + Σ w·(n − background) / photons, with weights chosen for its
neighbours' lifetime τ₀. A bright pixel's is its own maximum-likelihood fit. Either way the error is that
expected at τ₀, unless a bright pixel clearly differs: an error that followed the pixel's own value would
give short values more weight than long ones.
"""

import numpy as np

from flimfuse.core.kernels import kernel
from flimfuse.processing.lifetime.background import Background
from flimfuse.processing.lifetime.binning import LOG_STEP
from flimfuse.processing.lifetime.bright import fit_bright
from flimfuse.processing.lifetime.neighbours import FAR, belief
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.scoring import photon_sums
from flimfuse.processing.lifetime.weights import RATIOS, ROW_STRIDE, lifetime_weights

_BETWEEN_RATIOS = tuple(np.sqrt(RATIOS[1:] * RATIOS[:-1]).astype(np.float32))
_LEAST_SIGNAL = 0.1  # of its expected counts, that a pixel is credited with, so that its weight is positive
_WORST_HOT_ERROR = 0.3  # relative; a hot pixel that is known less well would show as a spot
_FLAT_SPAN = 0.7  # of the window: a slower decay looks flat
_FLAT_RATIO = 1.4  # times its neighbours' lifetime, from which such a pixel is unlike them
_FLAT_COUNTS = 120  # with fewer, noise alone gives such values
_OWN_NOISE = 0.25  # photons' worth of the expected variance that is mixed into a pixel's measured one
_SUM_ERROR = 0.002  # relative, of the sums of one exponential, on top of any misfit of the pooled decay
_HIDDEN_DELAY = 0.25  # of an uncalibrated skew: about so much of a mixture's fast part can pass for a delay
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
        choice = _choice(self.rows, self.ratio, len(weights))
        sums = photon_sums(instrument, pixels.counts, pixels.cover, weights, choice, self.rows, own.level)
        photons = np.maximum(counts - self.background * sums.steady, counts * signal / (2 * expected + 1e-6))
        self.photons, self.chi_square = photons + 1e-9, sums.chi_square
        variance = (sums.decay_variance + self.ratio * sums.flat_variance) / self.photons
        known = reference - sums.of_delay * delays, self.background, self.photons, counts, variance

        def summed(of_counts: np.ndarray, of_flat: np.ndarray, squares: np.ndarray) -> np.ndarray:
            wider = (pixels.trust @ squares) / (pixels.trust @ sums.count_variance + 1e-20)
            return _summed(of_counts, of_flat, squares, known, np.float32(wider))

        # A mixture scatters more than one exponential does.
        lifetime, by_background, measured = summed(sums.of_counts, sums.of_flat, sums.count_variance)
        weight = photons * pixels.trust * pixels.lit
        wider = np.minimum(measured / (variance + 1e-30) - 1, _MOST_WIDENING)
        widening = weight @ wider / (weight.sum() + _WIDENING_PHOTONS)

        def other_variances(by_background: np.ndarray) -> np.ndarray:
            clocks = sums.of_delay, delay_variance
            return _other_variances(by_background, clocks, pixels.terms, own, instrument.shared_covariance)

        mean, mean_by_background, measured = summed(*sums.for_regions)
        shared, private = other_variances(mean_by_background)
        shared += (_HIDDEN_DELAY * instrument.skew_ns) ** 2 * (len(instrument.fractions) > 1)
        self.mean_lifetime = mean, np.sqrt(measured + private), np.sqrt(shared)
        fitted = bright, instrument.lifetime_at(fit.row), fit.row, fit.variance, fit.slope
        maps = lifetime, variance, by_background, delay_variance
        _adopt(fitted, self.rows, reference, instrument.row_errors, maps)
        # One exponential reads a mixture short. If the image's values clearly do, each gains its patch's gap.
        gap, slack = mean - lifetime, (_SUM_ERROR + misfit) * (weight @ pixels.nearby_ns)
        if mixed := float(
            belief(np.maximum(weight @ gap / (np.linalg.norm(weight * gap) + slack + 1e-9), 0))
        ):
            lifetime += mixed * pixels.around.mean(gap, 1, weight, FAR)
            by_background += mixed * (mean_by_background - by_background)
        shared, private = other_variances(by_background)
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
    if not single.any():
        return level, expected
    singles, owed, empties = (pixels.around.total(image, FAR) for image in (single, level * empty, empty))
    dimmer = np.where(single, np.minimum(expected, 2 * singles / (empties + 1e-3)), expected)
    return level + single * owed / np.maximum(singles, 1), dimmer


@kernel
def _choice(rows: np.ndarray, ratio: np.ndarray, choices: int) -> np.ndarray:
    """Each pixel's flat index among the ``lifetime_weights``: the nearest row and ratio."""
    choice = np.empty(len(rows), np.uint32)
    for i in range(len(rows)):
        choice[i] = min(int(np.rint(rows[i] / ROW_STRIDE)), choices - 1) * len(RATIOS)
        for between in _BETWEEN_RATIOS:
            choice[i] += ratio[i] > between
    return choice


@kernel
def _summed(
    of_counts: np.ndarray, of_flat: np.ndarray, squares: np.ndarray, known: tuple, wider: float
) -> np.ndarray:
    """A photon sum's value, its slope by background, and the variance that the photons themselves show.

    Its weights are expected to give a variance that is ``wider`` than the known one by this factor.
    """
    (reference, background, photons, counts, variance), out = known, np.empty((3, len(squares)), np.float32)
    for i in range(len(squares)):
        excess = (of_counts[i] - background[i] * of_flat[i]) / photons[i]
        scatter = max(squares[i] * counts[i] / photons[i] ** 2 - excess**2, 0)
        out[0, i], out[1, i] = reference[i] + excess, of_flat[i] / photons[i]
        out[2, i] = (scatter + _OWN_NOISE * wider * variance[i]) / (max(counts[i] - 1, 0) + _OWN_NOISE)
    return out


@kernel
def _other_variances(
    by_background: np.ndarray, clocks: tuple, terms: np.ndarray, own: Background, covariance: np.ndarray
) -> np.ndarray:
    """Through the shared values, and through the pixel's own background and clock."""
    (by_delay, delay_variance), out = clocks, np.empty((2, len(by_background)), np.float32)
    for i in range(len(by_background)):
        through = np.float32(0) if own.hot[i] else by_background[i]
        slopes = through * terms[0, i], through * terms[1, i], through * terms[2, i], by_delay[i]
        shared = by_background[i] ** 2 * own.patch_variance[i]
        for j in range(len(slopes)):
            for k in range(len(slopes)):
                shared += slopes[j] * covariance[j, k] * slopes[k]
        out[0, i] = abs(shared)
        out[1, i] = by_background[i] ** 2 * own.own_variance[i] + by_delay[i] ** 2 * delay_variance[i]
    return out


@kernel
def _adopt(fitted: tuple, rows: np.ndarray, reference: np.ndarray, errors: np.ndarray, maps: tuple) -> None:
    """Put the bright pixels' own fits into the ``maps``, with the error that they would have at ``rows``."""
    bright, fit_ns, fit_row, fit_variance, fit_slope = fitted
    lifetime, variance, by_background, delay = maps
    for n in range(len(bright)):
        i = np.uint64(bright[n])
        per_row = LOG_STEP * reference[i] * _error_at(errors, rows[i]) / _error_at(errors, fit_row[n])
        lifetime[i], variance[i] = fit_ns[n], per_row**2 * fit_variance[n]
        by_background[i], delay[i] = -per_row * fit_slope[n], 0


@kernel
def _error_at(errors: np.ndarray, row: float) -> float:
    below = np.uint32(min(max(int(row), 0), len(errors) - 2))
    return errors[below] + (errors[below + np.uint32(1)] - errors[below]) * (row - np.float32(below))
