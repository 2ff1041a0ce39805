"""Pixels whose dark counts pass for a long lifetime, found by comparing them with their neighbours."""

import cv2
import numpy as np

_THRESHOLDS = (2.0, 2.5, 3.0, 3.5, 4.0, 5.0)
_ALWAYS = 6.0


def suspect_pixels(
    totals: np.ndarray, lit: np.ndarray, rates: np.ndarray, rate_std: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places in ``lit`` of pixels slower than those around them, the rate there, and which are also brighter.

    Pixels that are as much dimmer and faster show how many of those to expect by chance, and set their
    threshold.
    """
    if totals.ndim < 2 or min(totals.shape[-2:]) < 3 or len(lit) < 9:
        return lit[:0], rates[:0], np.zeros(0, bool)
    counts = totals.reshape(-1, totals.shape[-1]).astype(np.float32)
    level = cv2.medianBlur(counts, 3).take(lit)
    image = np.full_like(counts, _middle(rates))
    image.ravel()[lit] = rates
    usual = cv2.medianBlur(image, 3).take(lit)
    brighter = (counts.take(lit) - level) / np.sqrt(level + 1)
    slower = (usual - image.take(lit)) / rate_std.astype(np.float32)
    for scores in (brighter, slower):  # A grainy image has wider scores than noise alone would give.
        scores /= max(1.0, _middle(np.abs(scores)) / 0.6745)

    # Neither sign may make up for the lack of the other.
    scores = np.minimum(np.abs(brighter + slower) / 2**0.5, 2 * np.minimum(np.abs(brighter), np.abs(slower)))
    odd = np.flatnonzero((scores > _THRESHOLDS[0]) & (brighter * slower > 0))
    signed = scores[odd] * np.sign(slower[odd])
    clear = (t for t in _THRESHOLDS if np.sum(signed > t) > 4 * (np.sum(signed < -t) + 1.5))
    bright = odd[signed > next(clear, _ALWAYS)]
    suspects = np.union1d(bright, np.flatnonzero(slower > _THRESHOLDS[-1]))
    return suspects, usual[suspects], np.isin(suspects, bright)


def _middle(values: np.ndarray) -> float:
    """The median of at most 2,000 evenly spaced values."""
    some = values[:: 1 + len(values) // 2000]
    return float(np.partition(some, len(some) // 2)[len(some) // 2])
