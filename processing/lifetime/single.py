"""One lifetime in every pixel: the default method, and the start of all others.

A faint pixel's value is its photon sum, τ₀ + Σ w·(n − background) / photons, with weights chosen for its
neighbours' lifetime τ₀. A bright pixel's is its own maximum-likelihood fit. Either way the error is that
expected at τ₀, unless a bright pixel clearly differs: an error that followed the pixel's own value would
give short values more weight than long ones.
"""

import math
from dataclasses import dataclass

import numpy as np

from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.binning import BINS, LOG_STEP
from flimfuse.processing.lifetime.bright import fit_bright
from flimfuse.processing.lifetime.likelihood import BLOCK
from flimfuse.processing.lifetime.pixels import FAR, Pixels
from flimfuse.processing.lifetime.result import Estimate
from flimfuse.processing.lifetime.weights import BACKGROUND_RATIOS, ROW_STRIDE, lifetime_weights

_LEAST_SIGNAL = 0.1  # of its expected counts, that a pixel is credited with, so that its weight is positive
_WORST_HOT_ERROR = 0.3  # relative; a hot pixel that is known less well would show as a spot
_OWN_NOISE = 0.25  # photons' worth of the expected variance that is mixed into a pixel's measured one


@dataclass(frozen=True, eq=False)
class SingleFit:
    """Flat maps over all ``pixels``, which mean something where ``usable``.

    ``photons`` are those in the merged bins, and ``background`` what was taken off them. ``rows`` is the
    decay at which errors are judged, and ``ratio`` the background per photon. ``extra_variance`` is
    that of the lifetime through all but photon noise. The error of ``mean_lifetime`` omits the shared one.
    """

    pixels: Pixels
    usable: np.ndarray
    photons: np.ndarray
    background: np.ndarray
    rows: np.ndarray
    ratio: np.ndarray
    lifetime: Estimate
    mean_lifetime: Estimate
    extra_variance: np.ndarray
    chi_square: np.ndarray
    delays_ns: np.ndarray

    @property
    def shared_std(self) -> np.ndarray:
        return self.lifetime[2]


def fit_single(pixels: Pixels) -> SingleFit:
    """Maximum likelihood in the bright pixels, then every pixel's photon sum."""
    instrument, counts, own = pixels.instrument, pixels.survey.counts, pixels.background
    background, expected = _charged(pixels)
    signal = np.maximum(expected - pixels.steady_counts, _LEAST_SIGNAL * expected) + np.float32(1e-6)
    ratio = np.maximum(own.level, 0) / signal

    found = fit_bright(pixels)
    bright, fit, rows, delays, delay_variance = (
        found.chosen,
        found.fit,
        found.rows,
        found.delays_ns,
        found.delay_variance,
    )

    of_counts, of_flat, by_delay, by_counts, by_decay, by_flat, steady, chi_square = _sums(
        pixels, rows, ratio
    )
    photons = np.maximum(counts - background * steady, counts * signal / (2 * expected + 1e-6)) + 1e-9
    excess, by_background = of_counts - background * of_flat, of_flat / photons
    reference = instrument.lifetime_at(rows)
    mean = reference + excess / photons - by_delay * delays

    # A mixture scatters more than one exponential does, which the photons themselves show.
    variance = (by_decay + ratio * by_flat) / photons
    scatter = np.maximum(by_counts - excess**2 / np.maximum(counts, 1), 0) / photons**2
    measured = (scatter * counts + _OWN_NOISE * variance) / (np.maximum(counts - 1, 0) + _OWN_NOISE)
    weight = photons * pixels.trust * pixels.lit
    widening = (weight @ np.minimum(measured / (variance + 1e-30), 20) + 100) / (weight.sum() + 100)

    def other_variances(by_background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Through the shared values, and through the pixel's own background and clock."""
        slopes = np.vstack([pixels.terms * (by_background * ~own.hot), by_delay])
        shared = np.abs(np.sum(slopes * (instrument.shared_covariance.astype(np.float32) @ slopes), axis=0))
        clock = by_delay**2 * delay_variance
        return shared + by_background**2 * own.patch_variance, by_background**2 * own.own_variance + clock

    mean_shared, mean_private = shared, private = other_variances(by_background)
    lifetime = mean.copy()
    if len(bright):
        bias = LOG_STEP * fit.bias + LOG_STEP**2 * fit.variance / 2
        lifetime[bright] = instrument.lifetime_at(fit.row) / (1 + np.clip(bias, -0.3, 1))
        per_row = LOG_STEP * reference[bright] * np.sqrt(_variance_change(pixels, fit.row, rows[bright]))
        variance[bright], by_background[bright] = per_row**2 * fit.variance, -per_row * fit.slope
        delay_variance[bright] = 0  # It is in the fit's own variance.
        shared, private = other_variances(by_background)
    error = np.sqrt(max(widening, 1) * variance + private + shared)

    usable = pixels.lit & ~(own.hot & (error > _WORST_HOT_ERROR * reference)) & (error > 0)
    usable[bright] &= fit.row < len(instrument.table) - 1.5
    return SingleFit(
        pixels,
        usable,
        photons,
        background,
        rows,
        ratio,
        (lifetime, error, np.sqrt(shared)),
        (mean, np.sqrt(measured + mean_private), np.sqrt(mean_shared)),
        shared + private,
        chi_square,
        pixels.delays_ns + delays,
    )


def _charged(pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """The background to take off each pixel, and the counts that it is expected to hold.

    A pixel with no counts has no value, yet its background must come off a region's sum. It is charged to the
    pixels nearby with one count, which are the likeliest to be as dim (Robbins 1956).
    """
    counts, level, expected = pixels.survey.counts, pixels.background.level, pixels.expected_counts
    empty, single = pixels.alive & (counts <= 0), (counts > 0) & (counts < 1.5)
    if not single.any():
        return level, expected
    singles = np.maximum(pixels.around.total(single, FAR), 1)
    owed, empties = pixels.around.total(level * empty, FAR), pixels.around.total(empty, FAR)
    dimmer = np.where(single, np.minimum(expected, 2 * singles / (empties + 1e-3)), expected)
    return level + single * owed / singles, dimmer


def _sums(pixels: Pixels, rows: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """``scoring.photon_sums``, with the weights made for the nearest row and background ratio."""
    instrument, weights = pixels.instrument, lifetime_weights(pixels.instrument)
    spacing = math.log(BACKGROUND_RATIOS[1] / BACKGROUND_RATIOS[0])
    column = np.log(ratio.clip(*BACKGROUND_RATIOS[[0, -1]].tolist()) / float(BACKGROUND_RATIOS[0])) / spacing
    line = np.minimum(np.rint(rows / ROW_STRIDE), len(weights) - 1)
    choice = (line * len(BACKGROUND_RATIOS) + np.rint(column)).astype(np.intp)
    shapes = instrument.table, instrument.binning.flat, weights.reshape(-1, BINS)

    def work(part: slice) -> np.ndarray:
        out, level = np.empty((8, part.stop - part.start), np.float32), pixels.background.level[part]
        scoring.photon_sums(
            pixels.counts[part], pixels.cover[part], *shapes, choice[part], rows[part], level, out
        )
        return out

    return np.hstack(in_blocks(work, len(rows), BLOCK))


def _variance_change(pixels: Pixels, fitted: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The variance of a row at ``rows`` over that at ``fitted``, from the information Σ (∂p/∂x)² / p."""
    instrument = pixels.instrument
    shape, slope = instrument.table[1:-1, 0], instrument.table[1:-1, 1]
    information = np.log(
        (slope**2 / (shape + 0.02 * instrument.binning.flat + 1e-20)) @ instrument.cover + 1e-20
    )
    middle = np.clip((fitted + rows) / 2 - 0.5, 0, len(information) - 1).astype(np.intp)
    return np.exp(np.gradient(information)[middle] * (fitted - rows))
