"""Each pixel's background: the shared model, plus the steady light that the data show beyond it.

A weighted sum of a pixel's counts measures its steady light whatever its lifetime. The excess of that over
the model is adopted at each scale at which it is significant: in one hot pixel, over a patch of stray light,
or as a scatter between pixels. Elsewhere the model stands, and costs no precision.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flimfuse.processing.lifetime.neighbours import Neighbourhood, belief

_WIDE_SIDE, _SIDE = 31, 9  # of patches, in pixels
_SUSPECT_SIGMAS, _FLAT_SIGMAS, _HOT_SIGMAS, _SCATTER_SIGMAS = 2.5, 3.0, 4.0, 4.5
_PATCH_CAUTION = 1.4  # a patch's measure is noisy, so to adopt it by chance costs more than to miss it
_LEAST_HOT_COUNTS = 10  # fewer late photons than this come by chance, far more often than their σ says

OwnBackground = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From pixels and a start to their freely fitted backgrounds, and the variances of those."""


@dataclass(frozen=True, eq=False)
class Survey:
    """Sums over each pixel's counts: see ``weights.survey_weights``.

    The ``flat`` ones are those of a unit of steady light, and ``leaks`` are ``weights.steady_leaks``.
    """

    counts: np.ndarray
    lifetimes: np.ndarray
    contrast: np.ndarray
    steady: np.ndarray
    steady_variance: np.ndarray
    flat_counts: float
    flat_lifetimes: float
    leaks: tuple[float, float]

    def less(self, background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The photons, and the sum of their lifetimes, without so much background."""
        return self.counts - self.flat_counts * background, self.lifetimes - self.flat_lifetimes * background


@dataclass(frozen=True, eq=False)
class Background:
    """Counts per period. The variances are of what the pixel's own counts and its patch's have added."""

    level: np.ndarray
    own_variance: np.ndarray
    patch_variance: np.ndarray
    hot: np.ndarray


def find_background(
    survey: Survey, model: np.ndarray, around: Neighbourhood, own_fit: OwnBackground, hot_known: bool
) -> Background:
    """With ``hot_known`` the model holds each pixel's dark counts, and only plain new ones are sought."""
    excess = survey.steady - model
    noise = survey.steady_variance + (survey.leaks[1] * survey.counts) ** 2 + 1
    high = (excess > _LEAST_HOT_COUNTS) & (excess**2 > _SUSPECT_SIGMAS**2 * noise)
    # Stray light makes whole patches high, and belongs in their means.
    ordinary = ~high | (around.total(high, _SIDE) > _SIDE**2 / 4)
    ordinary &= (survey.counts > 0) | (model < 1)  # A pixel without its dark counts is dead.
    level, patch_variance = model.copy(), np.zeros_like(model)
    for side, share in zip(
        (_WIDE_SIDE, _SIDE), survey.leaks, strict=True
    ):  # A wide patch's decays are known.
        pixels = around.total(ordinary, side) + 1e-6
        mean = around.total((survey.steady - level) * ordinary, side) / pixels
        variance = (np.abs(around.total(survey.steady_variance * ordinary, side)) + 1) / pixels**2
        leak = share * around.total(survey.counts * ordinary, side) / pixels
        believed = belief(mean / np.sqrt(variance + leak**2) / _PATCH_CAUTION)
        level += believed * mean
        patch_variance += believed * variance

    # Where the excess scatters by more than noise, a pixel's own measure gets its share (Lee 1980).
    excess, own_variance = survey.steady - level, np.zeros_like(model)
    per_count = around.total(noise * ordinary, _SIDE) / (
        np.abs(around.total(survey.counts * ordinary, _SIDE)) + 1
    )
    noise = np.maximum(noise, per_count * survey.counts)
    squares, pixels = around.total(excess**2 / noise * ordinary, _SIDE), around.total(ordinary, _SIDE)
    scattered = squares > pixels + _SCATTER_SIGMAS * np.sqrt(2 * np.abs(pixels) + 1)
    share = scattered * (1 - pixels / np.maximum(squares, 1))
    own_variance += share * noise

    dark = np.zeros_like(model) if hot_known else _lone_and_flat(survey, high, around)
    suspects = np.flatnonzero(high | (dark > 0))
    hot, own = np.zeros(len(model), bool), level + share * excess
    if len(suspects):
        fitted, variance = own_fit(suspects, (level + np.maximum(excess, dark))[suspects])
        # The fit is the more precise, unless there is too little decay to fit.
        fitted = np.where(variance < noise[suspects], fitted, survey.steady[suspects])
        variance = np.minimum(variance, noise[suspects])
        sigmas, needed = (fitted - level[suspects]) / np.sqrt(variance), dark[suspects] / np.sqrt(variance)
        found = np.where(needed > 0, sigmas > needed - _SUSPECT_SIGMAS, False) | (sigmas > _HOT_SIGMAS)
        suspects = suspects[found]
        hot[suspects], own[suspects], own_variance[suspects] = True, fitted[found], variance[found]
    return Background(own, own_variance, patch_variance, hot)


def _lone_and_flat(survey: Survey, high: np.ndarray, around: Neighbourhood) -> np.ndarray:
    """The dark counts that would explain why a pixel outshines its neighbours yet has less contrast, or 0."""
    counts, others = survey.counts, (~high & (survey.counts > 0)).astype(np.float32)
    held, error = np.maximum(around.others(counts * others, 5), 1), np.sqrt(counts + 1)
    contrast = np.maximum(around.others(survey.contrast * others, 5) / held, 1e-3)
    flatter = (contrast * counts - survey.contrast) / error
    # Where lifetimes differ from pixel to pixel anyway, one that differs is no sign.
    scatter = around.others(np.minimum(np.abs(flatter), 2 * _HOT_SIGMAS) * others, _SIDE)
    scatter *= math.sqrt(math.pi / 2) / np.maximum(around.others(others, _SIDE), 1)
    needed, brighter = flatter * error / contrast, counts - held / np.maximum(around.others(others, 5), 1)
    # A thin bright structure has bright neighbours. So do hot pixels that touch, but they are plainer.
    lone = (counts > around.highest(counts * others)) | (needed > counts / 2)
    lone &= brighter > _SUSPECT_SIGMAS * error
    explained = np.abs(needed - brighter) < brighter / 2 + _SUSPECT_SIGMAS * error
    clear = (flatter > _FLAT_SIGMAS * np.maximum(scatter, 1)) & (needed > _LEAST_HOT_COUNTS)
    return needed / survey.flat_counts * (lone & explained & clear)
