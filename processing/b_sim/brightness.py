"""How brightly each frame was lit. Uncorrected, flicker and bleaching print the fringes on the result."""

import numpy as np
from scipy import fft

_USUAL_FLICKER = 0.03


def frame_brightness(counts: np.ndarray, angles: np.ndarray, cutoff: float) -> np.ndarray:
    """Each frame's light over the mean. ``angles`` labels the sets of frames that light the field evenly.

    Within a set, the totals also differ if the specimen has detail at the carrier. They are trusted
    as far as the specimen lacks fine detail in general.
    """
    window = np.outer(*(np.hanning(n + 2)[1:-1] ** 0.5 for n in counts.shape[2:])).astype(np.float32)
    images = counts.sum(axis=1) * window
    totals = np.maximum(images.sum(axis=(1, 2), dtype=float), 1e-12)
    steady = (np.bincount(angles, totals) / np.maximum(np.bincount(angles), 1))[angles]
    spectrum = np.abs(fft.rfft2(images.mean(axis=0)))
    q = np.hypot(fft.fftfreq(len(window))[:, None], fft.rfftfreq(window.shape[1])) / (2 * cutoff)
    fine = (q > 0.4) & (q < 0.7)
    detail = np.max(spectrum[fine] / (1 - 1.15 * q[fine]), initial=0) / totals.mean()
    swing = np.sqrt(2 * np.bincount(angles, (totals / steady - 1) ** 2) / np.maximum(np.bincount(angles), 1))
    trust = np.maximum(
        1 / (1 + (detail / _USUAL_FLICKER) ** 2), 1 - (1.5 * detail / (swing[angles] + 1e-9)) ** 2
    )
    brightness = steady + trust * (totals - steady)
    return (brightness / brightness.mean()).astype(np.float32)


def brightness_under(patterns: np.ndarray, counts: np.ndarray, cutoff: float) -> np.ndarray:
    """The same under any ``patterns``, beyond what each would draw from the widefield image."""
    coarse = patterns[:, ::2, ::2] + patterns[:, 1::2, 1::2]
    drawn = np.tensordot(coarse / (coarse.mean(axis=0) + 1e-6), counts.mean(axis=(0, 1)).clip(0), 2) + 1e-6
    return frame_brightness(counts / drawn[:, None, None, None], np.zeros(len(counts), int), cutoff)
