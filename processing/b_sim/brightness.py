"""How brightly each frame shows the specimen. Uncorrected, flicker and bleaching print fringes on it."""

import numpy as np
from scipy import fft, ndimage

from flimfuse.processing.b_sim.fringes import LEAST_DEPTH, Fringes
from flimfuse.processing.b_sim.photons import Photons

_USUAL_FLICKER = 0.03
_USUAL_CHANGE = 0.1  # of a living specimen's local brightness, from one angle to the next
_PSF_SIGMA = 0.44  # in periods of the cut-off; nothing in a widefield image changes over less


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


def local_brightness(photons: Photons, brightness: np.ndarray, fringes: Fringes, cutoff: float) -> np.ndarray:
    """``brightness`` at each (frame, z, y, x): times how its angle's widefield image differs from the rest.

    A specimen moves between angles, and the light's polarisation and envelope turn with them. An angle's
    widefield image is the sum of its frames in which the fringes cancel, so this takes up none of those.
    """
    sigma, seen = _PSF_SIGMA / (2 * cutoff), []
    local = np.broadcast_to(brightness[:, None, None, None], photons.counts.shape).copy()
    for own in fringes.angles == np.unique(fringes.angles)[:, None]:
        weights = fringes.weights[own][:, np.abs(fringes.weights[own][0]) > LEAST_DEPTH]
        mixing = np.column_stack([np.ones(len(weights)), weights.real, weights.imag])
        shares = np.linalg.pinv(mixing)[0]
        if len(mixing) >= mixing.shape[1] and shares @ shares <= 1:  # no noisier than one frame
            image = np.tensordot(np.float32(shares / brightness[own]), photons.counts[own], 1)
            seen.append((own, ndimage.gaussian_filter(image, sigma, axes=(1, 2)), float(shares @ shares)))
    usual = np.maximum(sum(image for _, image, _ in seen) / max(len(seen), 1), 0)
    variance = photons.noise_ratio * (usual + photons.read) / (4 * np.pi * sigma**2)
    for own, image, noisier in seen:  # the Wiener estimate of the relative change
        change = (image - usual) * usual / (usual**2 + noisier * variance / _USUAL_CHANGE**2)
        local[own] *= 1 + change.clip(-0.9)
    return local


def brightness_under(patterns: np.ndarray, counts: np.ndarray, cutoff: float) -> np.ndarray:
    """The same under any ``patterns``, beyond what each would draw from the widefield image."""
    coarse = patterns[:, ::2, ::2] + patterns[:, 1::2, 1::2]
    drawn = np.tensordot(coarse / (coarse.mean(axis=0) + 1e-6), counts.mean(axis=(0, 1)).clip(0), 2) + 1e-6
    return frame_brightness(counts / drawn[:, None, None, None], np.zeros(len(counts), int), cutoff)
