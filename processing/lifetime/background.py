"""Each pixel's background: the shared model, plus the steady light that the data show beyond it.

A weighted sum of a pixel's counts measures its steady light whatever its lifetime. The excess of that over
the model is adopted at each scale at which it is significant: over a patch of stray light, as a scatter
between pixels, or in one hot pixel. Elsewhere the model stands, and costs no precision.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flimfuse.processing.lifetime.neighbours import NEAR, Neighbourhood, belief

_WIDE, _PATCH = 31, 9  # sides, in pixels
_SUSPECT, _SURE = 2.5, 4.5  # standard errors: for each of several signs, and for one alone
_CAUTION = 1.4  # a patch's measure is noisy, so to adopt it by chance costs more than to miss it
_LEAST_HOT_COUNTS = 10  # fewer late photons than this come by chance, far more often than their σ says


class Survey(NamedTuple):
    """Each pixel's sums with ``weights.survey_weights``."""

    counts: np.ndarray
    lifetimes: np.ndarray
    contrast: np.ndarray
    steady: np.ndarray
    noise: np.ndarray


class Background(NamedTuple):
    """Counts per period. The variances are of what the pixel's own counts and its patch's have added."""

    level: np.ndarray
    own_variance: np.ndarray
    patch_variance: np.ndarray
    hot: np.ndarray


def find_background(
    survey: Survey, model: np.ndarray, leaks: np.ndarray, around: Neighbourhood, fit: Callable, known: bool
) -> Background:
    """``fit`` frees chosen pixels' backgrounds. If ``known``, the model holds each pixel's dark counts.

    The two ``leaks`` of a decay into steady light are for all pixels, or for each.
    """
    excess, noise = survey.steady - model, survey.noise + (leaks[1] * survey.counts) ** 2 + 1
    high = (excess > _LEAST_HOT_COUNTS) & (excess**2 > (_SURE if known else _SUSPECT) ** 2 * noise)
    # Stray light makes whole patches high, and belongs in their means. A pixel with no dark counts is dead.
    ordinary = (~high | (around.total(high, _PATCH) > _PATCH**2 / 4)) & ((survey.counts > 0) | (model < 1))
    # The image's own mean is the model's. Less than that comes from what no decay fits, such as a reflection.
    lacking = min(float(excess @ ordinary / (ordinary.sum() + 1)), 0)
    values = np.array([excess - lacking, survey.noise, survey.counts]) * ordinary

    def patch(side: int, leak: np.ndarray) -> tuple[np.ndarray, ...]:
        """The pixels, their noise, the mean excess, its variance, and how far it is believed."""
        images = ordinary, *values[:2], leak * values[2]
        pixels, total, noise, leaked = (around.total(image, side) + 1e-3 for image in images)
        believed = belief(total / np.sqrt(np.abs(noise) + 1 + leaked**2) / _CAUTION)
        return pixels, noise, total / pixels, np.abs(noise) / pixels**2, believed

    pixels, patch_noise, stray, variance, gain = patch(_PATCH, leaks[1])
    *_, wide, wide_variance, uneven = patch(_WIDE, leaks[0])  # So large a patch has only known decays.
    per_count = patch_noise / (np.abs(around.total(values[2], _PATCH)) + 1)
    if uneven.any():  # Where stray light is known to vary, a small patch gets its Wiener gain.
        power = np.abs(around.total((uneven * wide) ** 2, _WIDE)) / _WIDE**2
        gain = np.maximum(gain, power / (power + variance + 1e-9))
    level = model + gain * stray + (1 - gain) * uneven * wide
    patch_variance = gain * variance + uneven * wide_variance

    # Where the excess scatters by more than noise, a pixel's own measure gets its share (Lee 1980).
    excess, noise = survey.steady - level - lacking, np.maximum(noise, per_count * survey.counts)
    squares = around.total(excess**2 / noise * ordinary, _PATCH)
    share = (squares > pixels + _SURE * np.sqrt(2 * pixels + 1)) * (1 - pixels / np.maximum(squares, 1))
    found = Background(level + share * excess, share * noise, patch_variance, np.zeros(len(model), bool))

    dark, lone = np.zeros((2, len(model))) if known else _flat(survey, ~high & (survey.counts > 0), around)
    if len(suspects := np.flatnonzero(high | (dark > 0))):
        own, variance = fit(suspects, (level + np.maximum(excess, dark))[suspects])
        dark, usual = dark[suspects], level[suspects]
        allowed = (dark > 0) & (own - usual > dark - _SUSPECT * np.sqrt(variance))
        allowed &= (lone[suspects] > 0) | (own - usual > np.sqrt(variance))
        # The fit is the more precise, unless there is too little decay to fit.
        own = np.where(variance < noise[suspects], own, np.maximum(survey.steady[suspects], usual + dark))
        variance = np.minimum(variance, noise[suspects])
        hot = allowed | (own - usual > _SURE * np.sqrt(variance))
        found.level[suspects[hot]], found.own_variance[suspects[hot]] = own[hot], variance[hot]
        found.hot[suspects[hot]] = True
    return found


def _flat(survey: Survey, usual: np.ndarray, around: Neighbourhood) -> tuple[np.ndarray, np.ndarray]:
    """The dark counts that would explain a pixel's low contrast, or 0, and if it stands out by as many."""
    counts, error = survey.counts, np.sqrt(survey.counts + 1)
    contrast = np.maximum(around.mean(survey.contrast, counts, usual, NEAR), 1e-3)
    brighter, dark = counts - around.mean(counts, 1, usual, NEAR), counts - survey.contrast / contrast
    # Where lifetimes differ from pixel to pixel anyway, one that differs is no sign.
    flatter = dark * contrast / error
    scatter = math.sqrt(math.pi / 2) * around.mean(np.minimum(np.abs(flatter), 2 * _SURE), 1, usual, _PATCH)
    flatter /= np.maximum(scatter, 1)
    # A thin bright structure has bright neighbours. So do hot pixels that touch, but they are plainer.
    lone = (counts > around.highest(counts * usual)) | (dark > counts / 4)
    lone &= (brighter > _SUSPECT * error) & (np.abs(dark - brighter) < brighter / 2 + _SUSPECT * error)
    return dark * ((flatter > np.where(lone, _SUSPECT, _SURE)) & (dark > _LEAST_HOT_COUNTS)), lone
