"""The decays of a few groups of like pixels: all that the shared values are fitted to.

Groups that differ in brightness tell steady light from afterpulsing, and groups that differ in lifetime tell
the image's components apart. Their sums add up over the frames of a stream.
"""

import numpy as np
from scipy.sparse import csc_array

from flimfuse.processing.lifetime.bright import fit_bright
from flimfuse.processing.lifetime.pixels import Pixels, shows_delay

_BRIGHTNESS_EDGES = np.array([0.15, 0.55, 1.8])  # times the brightness at which the mean photon arrives
_LIFETIME_EDGES = np.array([0.2, 0.4, 0.8, 1.2, 1.7])  # times the image's mean lifetime
_LEVELS = len(_BRIGHTNESS_EDGES)
_HOT = _LEVELS * (len(_LIFETIME_EDGES) + 1) + 1  # the next label; that of skewed faint pixels follows
_LEAST_LIGHT, _LEAST_PIXELS = 0.02, 0.1  # shares, of which a group needs one or else joins the largest
_FAR_APART = 0.45  # in log lifetime: to label a pixel by a lesser difference of its own would sort its noise
_RISE_SIGMAS = 2.5  # of the skew, within which lie the rises of pixels that are not lined up


def group_sums(pixels: Pixels) -> np.ndarray:
    """The counts, the light to which bins were open, and a unit of each background term: (label, 5, bin).

    Pixels are labelled by their neighbours' brightness and lifetime. Those found to be hot are left out.
    """
    instrument, counts, hot = pixels.instrument, pixels.survey.counts, pixels.background.hot
    used = (pixels.alive & ~(hot & (hot.mean() < 0.25))).astype(np.float32)
    own = instrument.lifetime_at(fit_bright(pixels)[2])
    lifetimes = np.where(np.abs(np.log(own / pixels.nearby_ns)) > _FAR_APART, own, pixels.nearby_ns)
    brightness, lifetime = (
        np.searchsorted(edges * np.average(image, weights=counts * pixels.trust + 1e-9), image)
        for edges, image in ((_BRIGHTNESS_EDGES, pixels.expected), (_LIFETIME_EDGES, lifetimes))
    )
    labels = np.where(brightness > 0, _LEVELS * lifetime + brightness, 0)
    if pixels.sensor.calibration is not None:  # Its hot pixels tell how long the exposure was.
        labels[pixels.sensor.calibration.hot.ravel()] = _HOT
    if instrument.lined_up:
        labels[~shows_delay(pixels.sensor, instrument)] = _HOT + 1

    def total(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        return csc_array((weights * used, labels, np.arange(len(used) + 1)), (_HOT + 2, len(used))) @ values

    steady = [total(term, pixels.cover) * instrument.binning.flat for term in pixels.terms]
    sums = np.stack([total(used, pixels.counts), total(counts, pixels.cover), *steady], axis=1, dtype=float)
    # The rise of pixels that are not lined up is wider than the response, and can have no say.
    sums[-1] *= np.abs(instrument.binning.times_ns - instrument.centre_ns) > _RISE_SIGMAS * instrument.skew_ns
    return sums


class Groups:
    """``counts`` and the photons' mean ``cover`` as (group, bin), and ``steady`` as (group, term, bin).

    ``kinds`` is the number of classes of lifetime among them. A uniform sample makes one group.
    """

    def __init__(self, sums: np.ndarray) -> None:
        sums, (held, _, members) = sums.copy(), sums[:_HOT, :3].sum(axis=2).T
        small = (held < _LEAST_LIGHT * held.sum()) & (members < _LEAST_PIXELS * members.sum())
        sums[np.argmax(held)] += sums[:_HOT][small].sum(axis=0)
        sums[:_HOT][small] = 0
        self.kinds = len(np.unique(np.flatnonzero(held[1:] * ~small[1:]) // _LEVELS))
        sums = sums[sums[:, 0].any(axis=1)]
        self.counts, self.steady = sums[:, 0], sums[:, 2:]
        self.cover = sums[:, 1] / sums[:, 1].max(axis=1, keepdims=True)
