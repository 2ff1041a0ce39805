"""Pixels whose dark counts pass for a long lifetime, found by comparing them with their neighbours."""

import cv2
import numpy as np

_THRESHOLDS = (2.0, 2.5, 3.0, 3.5, 4.0, 5.0)
_ALWAYS = 6.0


def suspect_pixels(
    shape: tuple[int, ...], lit: np.ndarray, photons: np.ndarray, rates: np.ndarray, rate_std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Places in ``lit`` of pixels both brighter and slower than those around them, and the decay rate there.

    Pixels that are as much dimmer and faster show how many to expect by chance, and set the threshold.
    """
    if len(shape) < 2 or min(shape[-2:]) < 3 or len(lit) < 9:
        return lit[:0], rates[:0]
    photons, rates, rate_std = (values.astype(np.float32) for values in (photons, rates, rate_std))
    known = np.zeros(shape, np.float32).reshape(-1, shape[-1])
    known.ravel()[lit] = 1
    company = cv2.blur(known, (3, 3)) + np.float32(1e-9)

    def around(values: np.ndarray) -> np.ndarray:
        image = np.zeros_like(known)
        image.ravel()[lit] = values
        image += (1 - known) * cv2.blur(image, (3, 3)) / company
        return cv2.medianBlur(image, 3).ravel()[lit]

    def standardised(scores: np.ndarray) -> np.ndarray:
        some = np.abs(scores[:: 1 + len(scores) // 2000])
        return scores / max(1.0, float(np.partition(some, len(some) // 2)[len(some) // 2]) / 0.6745)

    usual, level = around(rates), around(photons)
    brighter = standardised((photons - level) / np.sqrt(np.abs(level) + 1))
    slower = standardised((usual - rates) / rate_std)
    # Neither sign may make up for the lack of the other.
    scores = np.minimum(np.abs(brighter + slower) / 2**0.5, 2 * np.minimum(np.abs(brighter), np.abs(slower)))
    odd = np.flatnonzero((scores > _THRESHOLDS[0]) & (brighter * slower > 0) & (company.ravel()[lit] > 0.4))
    signed = scores[odd] * np.sign(slower[odd])
    clear = (t for t in _THRESHOLDS if np.sum(signed > t) > 4 * (np.sum(signed < -t) + 1.5))
    suspects = odd[signed > next(clear, _ALWAYS)]
    return suspects, usual[suspects]
