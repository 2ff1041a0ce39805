"""The decays of a few groups of like pixels: all that the shared values are fitted to.

Groups that differ in brightness tell steady light from afterpulsing, and groups that differ in lifetime tell
the image's components apart. A uniform sample makes one group.
"""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.lifetime.bright import fit_bright
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.skew import shows_delay

_BRIGHTNESS_EDGES = np.array([0.15, 0.55, 1.8])  # times the brightness at which the mean photon arrives
_LIFETIME_EDGES = np.array([0.2, 0.4, 0.8, 1.2, 1.7])  # times the image's mean lifetime
_RISE_SIGMAS = 2.5
_LEAST_SHARE = 0.02  # of the counts or of the pixels, below which a group joins the largest


@dataclass(frozen=True, eq=False)
class Groups:
    """``counts`` and the photons' mean ``cover`` are (group, bin). ``steady`` is (group, term, bin): the
    counts that a unit of each background term gives."""

    counts: np.ndarray
    cover: np.ndarray
    steady: np.ndarray


def grouped(pixels: Pixels, leave_out: np.ndarray | None = None) -> Groups:
    """Sum the pixels by their neighbours' brightness and lifetime. Calibrated hot pixels form a group."""
    expected, counts = pixels.expected_counts, pixels.survey.counts
    used = pixels.alive if leave_out is None else pixels.alive & ~leave_out
    light = counts * used * pixels.trust + 1e-9
    brightness = np.searchsorted(_BRIGHTNESS_EDGES * np.average(expected, weights=light), expected)
    lifetimes = pixels.instrument.lifetime_at(fit_bright(pixels).rows)
    lifetime = np.searchsorted(_LIFETIME_EDGES * np.average(lifetimes, weights=light), lifetimes)
    # The darkest pixels show the background alone, and the lifetime matters most among the rest.
    labels = np.where(brightness > 0, 3 * lifetime + brightness, 0)
    instrument, unplaced = pixels.instrument, np.zeros(len(labels), bool)
    if instrument.lined_up:
        unplaced = ~shows_delay(pixels.sensor, instrument)
    held, members = np.bincount(labels, light), np.bincount(labels, used)
    small = (held < _LEAST_SHARE * held.sum()) & (members < 5 * _LEAST_SHARE * members.sum())
    labels[small[labels]] = np.argmax(held)
    if pixels.sensor.calibration is not None:
        labels[pixels.sensor.calibration.hot.ravel()] = len(held)
    labels[unplaced] = len(held) + 1
    present = np.flatnonzero(np.bincount(labels, used * counts) > 0)
    # The rise of pixels that could not be lined up is wider than the response, and so has no say.
    since = np.abs(instrument.binning.times_ns - instrument.centre_ns)
    kept = (present[:, None] <= len(held)) | (since > _RISE_SIGMAS * instrument.skew_ns)
    return _summed(pixels, (labels == present[:, None]) & used, kept)


def _summed(pixels: Pixels, members: np.ndarray, kept: np.ndarray) -> Groups:
    """The sums over the pixels that each row of ``members`` marks, in the bins ``kept``."""
    weights = members.astype(np.float32)
    counts, light = weights @ pixels.counts, weights * pixels.survey.counts
    cover = light @ pixels.cover / (light.sum(axis=1, keepdims=True) + 1e-9)
    steady = (weights[:, None] * pixels.terms) @ pixels.cover * pixels.instrument.binning.flat
    return Groups(*(sums.astype(float) for sums in (counts * kept, cover * kept, steady * kept[:, None])))
