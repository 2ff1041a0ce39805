"""phasorpy at its best on a movie: the frames summed and the filter are chosen against the truth."""

from functools import partial

import numpy as np
from movies import BINS, FACTOR, PERIOD_NS, photon_cube
from phasorpy.lifetime import phasor_calibrate, phasor_to_apparent_lifetime
from phasorpy.phasor import phasor_filter_median, phasor_filter_pawflim, phasor_from_signal

MHZ, HARMONICS, DYE_NS = 1000 / PERIOD_NS, [1, 2], 2.5
SUMMED = 1, 2, 3, 4, 6, 8, 12, 16
FILTERS = {
    "no filter": lambda *phasor: phasor,
    **{
        f"median {size}×{size}, {repeat} times": partial(phasor_filter_median, size=size, repeat=repeat)
        for size, repeat in ((3, 1), (3, 2), (3, 4), (5, 1), (5, 3), (7, 2))
    },
    **{
        f"pawFLIM, {levels} levels, σ {sigma}": partial(phasor_filter_pawflim, levels=levels, sigma=sigma)
        for levels, sigma in ((1, 2), (2, 2), (2, 3), (3, 2), (3, 3), (4, 2), (4, 3), (4, 4), (5, 3))
    },
}


def calibrated(cube):
    """The phasor, against a bright dye that was measured with the same response."""
    dye = photon_cube(np.full((1, 1, 8), 3e4), np.full((1, 1, 8), DYE_NS), 0, np.random.default_rng(0))
    reference = phasor_from_signal(dye, axis=-1, harmonic=HARMONICS)
    mean, real, imag = phasor_from_signal(cube, axis=-1, harmonic=HARMONICS)
    real, imag = phasor_calibrate(real, imag, *reference, MHZ, DYE_NS, harmonic=HARMONICS)
    return mean * BINS, real, imag  # pawFLIM takes its noise from the photons


def enlarged(movie, image):
    """Bilinear interpolation from the sensor's pixels."""
    for axis, places in enumerate((np.arange(len(image)), movie.columns)):
        at = np.interp(np.arange(movie.shape[axis]) / FACTOR, places, np.arange(len(places)))
        share = np.expand_dims(at % 1, 1 - axis)
        before, after = (image.take(side(at).astype(int), axis) for side in (np.floor, np.ceil))
        image = before + share * (after - before)
    return image


def phase_lifetime(movie, phasor, limits):
    """The image. Wild and missing values are held within the truth's ``limits``."""
    with np.errstate(invalid="ignore"):
        lifetime = phasor_to_apparent_lifetime(phasor[1][0], phasor[2][0], MHZ)[0]
    lifetime = np.where(phasor[1][0] <= 0, limits[1], lifetime).clip(*limits)
    return enlarged(movie, np.where(np.isnan(lifetime), np.nanmedian(lifetime), lifetime))


def tuned(movie, cubes, scorer):
    """The best settings' name, and their images of the ``scorer``'s frames."""
    trials = {}
    for summed in SUMMED:
        phasors = [calibrated(sum(cubes[max(n - summed + 1, 0) : n + 1])) for n in scorer.frames]
        for name, smooth in FILTERS.items():
            images = [phase_lifetime(movie, smooth(*phasor), scorer.limits) for phasor in phasors]
            trials[scorer.rms(images)] = f"{summed} frames, {name}", images
    return trials[min(trials)]
