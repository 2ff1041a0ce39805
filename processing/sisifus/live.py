"""The ``live`` preset: both priors and the retrieval in closed form, fast enough for a stream."""

import numpy as np

from flimfuse.processing.sisifus.compute import weighted_mean
from flimfuse.processing.sisifus.guide import coarse_features, log_brightness
from flimfuse.processing.sisifus.held_out import HeldOut
from flimfuse.processing.sisifus.lattice import Lattice, read
from flimfuse.processing.sisifus.local_prior import local_prior
from flimfuse.processing.sisifus.noise import noise_variance
from flimfuse.processing.sisifus.outliers import Screened, screened
from flimfuse.processing.sisifus.regions import Regions
from flimfuse.processing.sisifus.render import render
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.shallow_prior import shallow_prior

P = dict(wg=0.3, wl=1.3, tow=0.7, tw=0.35, free=1.0, gvar=0.02, tp=0.1, exc=0.01)  # noqa: C408


def closed_form(intensity: np.ndarray, samples: Samples, seed: int) -> tuple[np.ndarray, HeldOut, np.ndarray]:
    """The (lifetime, standard error) at every pixel, the held-out residuals, and G at the samples."""
    light, lattice, values = log_brightness(intensity), samples.lattice, samples.values
    coarse = coarse_features(light)
    features = np.vstack([read(light[None], samples.points, 1), read(coarse, samples.points, 2)])
    brightness = features[0]
    noise = noise_variance(samples, brightness)
    prior = shallow_prior(
        samples, features, screened(samples, values, noise, brightness).weight(P["wg"]), seed
    )
    if samples.std is None:
        noise = np.minimum(noise, noise_variance(samples, brightness, prior.fitted))
    screen = screened(samples, values - prior.fitted, noise, brightness)

    weight, rows = screen.weight(P["wl"]), (values - prior.fitted, brightness, prior.fitted)
    level, usual_light, usual_prior = means = [weighted_mean(row, weight) for row in rows]
    residual, contrast, shapes = (row - mean for row, mean in zip(rows, means, strict=True))
    local, others = local_prior(lattice, Regions(lattice, coarse[0]), weight, residual, contrast, shapes)
    residual -= local.gain * shapes

    of_prior = (
        P["free"] * (prior.freedom + 1) / float(weight.sum())
        + P["gvar"] * weighted_mean(shapes**2, weight)
        + P["exc"] * screen.excess
    )
    left = residual - lattice.at_samples(others.offset) - lattice.at_samples(others.slope) * contrast
    left *= 1 + prior.freedom / len(samples)  # G has seen these samples, and fits that share of their noise
    held_out = HeldOut(samples, screen, left, lattice.at_samples(others.variance) + of_prior)
    nodes = np.stack([local.offset, local.slope, (local.variance + of_prior) * held_out.scale()])

    offset, slope, variance = read(nodes, samples.points, lattice.cell)
    fine = Lattice(samples.geometry, samples.points, (lattice.cell + 1) // 2)
    detail = _towards_samples(fine, screen, residual - offset - slope * contrast, variance)
    nodes[0] += level - local.gain * usual_prior - local.slope * usual_light
    nodes[2] = np.sqrt(nodes[2] + held_out.unseen_variance())
    layers = prior.hidden, prior.output * np.float32(1 + local.gain)
    images = render(light, coarse, layers, nodes, detail, (lattice.cell, fine.cell), samples)
    return images, held_out, prior.fitted


def _towards_samples(
    lattice: Lattice, screen: Screened, left: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """The correction Σ w·left / (Σ w + 1/variance), which meets precise samples and leaves noisy ones alone.

    Held-out samples cannot choose this, since it acts closer to a sample than its neighbours lie.
    """
    variance = P["tow"] * variance
    pull = screen.trust * variance / (screen.noise + P["tp"] * variance)
    total, norm = (
        lattice.window(plane, P["tw"], plane) for plane in lattice.spread(np.stack([pull * left, pull]))
    )
    norm += 1
    return np.divide(total, norm, out=total)[None]
