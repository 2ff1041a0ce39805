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
_LEAST_LIGHT, _LEAST_PIXELS = 0.02, 0.1  # shares, of which a group needs one or else joins the largest
_RISE_SIGMAS = 2.5  # of the skew, within which lie the rises of pixels that are not lined up


@dataclass(frozen=True, eq=False)
class Groups:
    """``counts`` and the photons' mean ``cover`` are (group, bin). ``steady`` is (group, term, bin): the
    counts that a unit of each background term gives."""

    counts: np.ndarray
    cover: np.ndarray
    steady: np.ndarray


def grouped(pixels: Pixels) -> Groups | None:
    """Sum the pixels that are not hot by their neighbours' brightness and lifetime. None if all are empty."""
    instrument, counts, hot = pixels.instrument, pixels.survey.counts, pixels.background.hot
    used, lifetimes = (
        pixels.alive & ~(hot & (hot.mean() < 0.25)),
        instrument.lifetime_at(fit_bright(pixels)[2]),
    )
    light = counts * used * pixels.trust + 1e-9
    brightness = np.searchsorted(
        _BRIGHTNESS_EDGES * np.average(pixels.expected, weights=light), pixels.expected
    )
    lifetime = np.searchsorted(_LIFETIME_EDGES * np.average(lifetimes, weights=light), lifetimes)
    labels = np.where(brightness > 0, len(_BRIGHTNESS_EDGES) * lifetime + brightness, 0)
    held, members = np.bincount(labels, light), np.bincount(labels, used)
    small = (held < _LEAST_LIGHT * held.sum()) & (members < _LEAST_PIXELS * members.sum())
    labels[small[labels]] = np.argmax(held)
    if pixels.sensor.calibration is not None:  # Its hot pixels tell how long the exposure was.
        labels[pixels.sensor.calibration.hot.ravel()] = len(held)
    if instrument.lined_up:  # Faint pixels are not, so their wide rise can have no say.
        labels[~shows_delay(pixels.sensor, instrument)] = len(held) + 1
    present = np.flatnonzero(np.bincount(labels, used * counts) > 0)[:, None]
    since = np.abs(instrument.binning.times_ns - instrument.centre_ns)
    kept = ((present <= len(held)) | (since > _RISE_SIGMAS * instrument.skew_ns)).astype(float)

    weights = ((labels == present) & used).astype(np.float32)
    cover = (weights * counts) @ pixels.cover / (weights @ counts)[:, None]
    steady = (weights[:, None] * pixels.terms) @ pixels.cover * instrument.binning.flat * kept[:, None]
    return Groups(weights @ pixels.counts * kept, cover * kept, steady) if len(present) else None
