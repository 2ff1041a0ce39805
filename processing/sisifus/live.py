"""The ``live`` preset: both priors and the retrieval in closed form, fast enough for a stream."""

from typing import NamedTuple

import numpy as np

from flimfuse.core.threads import one_blas_thread
from flimfuse.processing.sisifus.bounded_window import BoundedWindow
from flimfuse.processing.sisifus.compute import weighted_mean
from flimfuse.processing.sisifus.guide import FEATURES, coarse_features, log_brightness
from flimfuse.processing.sisifus.held_out import HeldOut
from flimfuse.processing.sisifus.lattice import Lattice, nearest, read
from flimfuse.processing.sisifus.local_prior import local_prior
from flimfuse.processing.sisifus.noise import noise_variance
from flimfuse.processing.sisifus.outliers import Screen
from flimfuse.processing.sisifus.render import render
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.shallow_prior import shallow_prior

EXPLAINED = 0.25  # G's weights allow for this share of the samples' excess variance, as G explains the rest
PER_FREEDOM, MISSED = 12.0, 0.09  # G's error: its fit's noise, and a share of its variance; set by coverage
CLOSE = 0.4  # in spacings: how far a precise sample draws the image to itself
DRAWN = 0.6  # the share of the error's variance that is this close to a sample
FIRMEST = 0.04  # no sample's noise counts as less than this share of it, or its pull would end in a step


class Live(NamedTuple):
    """The (lifetime, standard error) at every pixel, the held-out residuals, and G at the samples."""

    images: np.ndarray
    held_out: HeldOut
    prior: np.ndarray


@one_blas_thread()
def upsample_live(intensity: np.ndarray, samples: Samples) -> Live:
    light, lattice, values = log_brightness(intensity), samples.lattice, samples.values
    coarse = coarse_features(light)
    features = _at_samples(light, coarse, samples.points)
    brightness = features[0]
    screen = Screen(lattice, noise_variance(samples, brightness), brightness)
    raw = screen(values)
    prior = shallow_prior(samples, features, raw.weight(EXPLAINED))
    if samples.std is None:
        noise = np.minimum(raw.noise, noise_variance(samples, brightness, prior.fitted))
        screen = Screen(lattice, noise, brightness)
    screened = screen(values - prior.fitted)

    weight, centred = screened.weight(), np.stack([values - prior.fitted, brightness, prior.fitted])
    level, usual_light, usual_prior = means = [weighted_mean(row, weight) for row in centred]
    centred -= np.array(means, np.float32)[:, None]
    residual, contrast, shaped = centred
    local, others = local_prior(lattice, BoundedWindow(lattice, coarse[:, 1]), weight, centred)
    residual -= local.gain * shaped

    of_prior = PER_FREEDOM * (prior.freedom + 1) / float(weight.sum())
    of_prior += MISSED * weighted_mean(shaped**2, weight)
    left = residual - lattice.at_samples(others.offset) - lattice.at_samples(others.slope) * contrast
    left *= 1 + prior.freedom / len(samples)  # G has seen these samples, and fits that share of their noise
    held_out = HeldOut(samples, screened, left, lattice.at_samples(others.variance) + of_prior, raw.residual)
    variance = (local.variance + of_prior) * held_out.scale()

    # Held-out samples cannot choose the last step, Σ w·left / (Σ w + 1/v), which acts closer than they lie.
    nodes = np.stack([local.offset, local.slope, np.sqrt(variance + held_out.unseen_variance())])
    offset, slope = read(nodes[:2], samples.points, lattice.cell)
    close = DRAWN * lattice.at_samples(variance)
    pull = screened.trust * close / (screened.noise + FIRMEST * close)
    fine = Lattice(samples.geometry, samples.points, (lattice.cell + 1) // 2)
    sums = fine.spread(np.stack([pull * (residual - offset - slope * contrast), pull]))
    detail = fine.window(sums[0], CLOSE) / (fine.window(sums[1], CLOSE) + 1)

    nodes[0] += level - local.gain * usual_prior - local.slope * usual_light
    prior.units[:, -1] *= 1 + local.gain
    images = render(light, (coarse, nodes, detail[None]), (lattice.cell, fine.cell), prior.units, samples)
    return Live(images, held_out, prior.fitted)


def _at_samples(light: np.ndarray, coarse: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(feature, sample): the brightness exactly, and the others, which are smooth, from the nearest node."""
    nodes, rows = nearest(points, 2, coarse[0].size), np.empty((FEATURES, len(points)), np.float32)
    rows[0] = read(light[None], points, 1)[0]
    for k in range(1, FEATURES):
        coarse.ravel()[k * coarse.shape[2] :].take(nodes, out=rows[k], mode="wrap")
    return rows
