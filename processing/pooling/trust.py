"""The share of its weight 1/σ² that a sample has in a pool. It is the product of two factors.

An error in the background is the same in every frame, so pooling does not lessen it, and it rules where there
is little signal. The first factor is 1 / (1 + (κ·background / signal)²), relative to a sample of mean signal,
and at most 1. The signal is that expected from what the camera saw.

Short lifetimes are known better than long ones, so by 1/σ² alone a mixture of the two would read short. The
second factor gives a bright sample's photons the same weight as those around it.
"""

import cv2
import numpy as np

from flimfuse.core.kernels import kernel

_BACKGROUND_HARM = 10  # κ: a pool's bias rivals its noise once the background is a tenth of the signal
_DARKEST = 0.02  # of the mean signal, below which the camera's zero is not known well enough
_BRIGHT, _AROUND = 20, (15, 15)  # photons from which an error follows its value; pixels to even it over


def trust_in(photons: np.ndarray, background: np.ndarray, std: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For images of a shot's samples, NaN where unknown. The camera has ``seen`` this light at each."""
    counted, weight = np.fmax(photons, 0, dtype=np.float32), np.fmax(1 / (std * std), 0)
    bright = counted * counted
    bright /= bright + _BRIGHT**2
    usual, total = (cv2.blur(bright * part, _AROUND) for part in (weight, counted))
    planes = counted, weight, bright, usual, total, np.fmax(background, 0, dtype=np.float32), seen
    return _trust(*(plane.ravel() for plane in planes)).reshape(std.shape)


@kernel
def _trust(
    counted: np.ndarray,
    weight: np.ndarray,
    bright: np.ndarray,
    usual: np.ndarray,
    total: np.ndarray,
    background: np.ndarray,
    seen: np.ndarray,
) -> np.ndarray:
    trust = np.empty(len(seen), np.float32)
    mean = known = light = together = contrast = 0.0
    for i in range(len(seen)):
        shown = np.isfinite(seen[i])
        mean, known, light = mean + counted[i], known + shown, light + (seen[i] if shown else 0)
    mean, light = mean / len(seen) + 1e-6, light / max(known, 1)
    for i in range(len(seen)):
        trust[i] = apart = seen[i] - light if np.isfinite(seen[i]) else 0
        together, contrast = together + (counted[i] - mean) * apart, contrast + apart * apart
    for i in range(len(seen)):
        signal = min(max(mean + together / (contrast + 1e-20) * trust[i], _DARKEST * mean), mean)
        noise = (_BACKGROUND_HARM * background[i]) ** 2
        evened = 1 + bright[i] * (counted[i] * max(usual[i], 0) / (max(total[i], 0) * weight[i] + 1e-20) - 1)
        trust[i] = evened * (1 + noise / mean**2) / (1 + noise / signal**2)
    return trust
