"""The ``best`` preset: a learnt global prior, then a Gaussian process that weighs it against the local one.

The closed-form estimate of ``live`` is mixed in as far as that helps on held-out samples, which steadies
the result where the samples are few or noisy.
"""

import cv2
import numpy as np
import torch

from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import chosen_device, without_torch_threads
from flimfuse.processing.sisifus.covariance import Covariance
from flimfuse.processing.sisifus.description import Description
from flimfuse.processing.sisifus.ensemble_prior import EnsemblePrior
from flimfuse.processing.sisifus.guide import log_brightness
from flimfuse.processing.sisifus.held_out import Misses, darkness_variance
from flimfuse.processing.sisifus.kriging import Kriging
from flimfuse.processing.sisifus.lattice import Lattice, read
from flimfuse.processing.sisifus.live import closed_form
from flimfuse.processing.sisifus.neighbours import neighbour_mean
from flimfuse.processing.sisifus.noise import misfit, noise_variance, revised_variance, unstated_variance
from flimfuse.processing.sisifus.outliers import distrusting_outliers
from flimfuse.processing.sisifus.result import Upsampled
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.tiles import solve_in_tiles


@without_torch_threads()
def upsample_best(
    intensity: np.ndarray, samples: Samples, seed: int, device: str | None, progress: Progress
) -> Upsampled:
    """Upsample one image, with every weight chosen from its own samples."""
    on, rng, values = chosen_device(device), np.random.default_rng(seed), samples.values
    progress("Describing the guide", 0.0)
    light = log_brightness(intensity)
    (seen,) = read(light[None], samples.points)
    noise = noise_variance(samples, seen)
    weight = 1 / np.add(*distrusting_outliers(samples, values, noise))
    description = Description(light, log_brightness(intensity, blurred=False), samples, weight)
    prior, weight = _global_prior(samples, description.features, noise, weight, rng, on, progress)
    described = description.complete(prior, float(np.average(prior.held_out, weights=weight)))

    noise = revised_variance(samples, seen, noise, prior.held_out)
    variance, _ = distrusting_outliers(samples, values - prior.held_out, noise)
    model = Covariance(
        features=description.features.shape[1],
        spread=np.sqrt(misfit(values - prior.held_out, noise)),
        level=float(np.average(values, weights=weight)),
        device=on,
    )
    kriging = Kriging(model, described, values, variance, on)
    kriging.fit(weight.astype(np.float64), rng, progress)
    (mean, doubt), left_out = solve_in_tiles(kriging, description.window, samples, progress)

    (quick, _), other = closed_form(intensity, samples, seed, {})
    solved = np.isfinite(left_out[0, other.chosen])
    chosen = other.chosen[solved]
    miss, predicted, fitted_noise = left_out[:, chosen]
    gap = miss - other.miss[solved]
    share = _closed_form_share(miss, gap, fitted_noise + predicted.mean())
    misses = Misses(samples, chosen, miss - share * gap, noise[chosen])

    origin, scale = samples.units
    apart = (quick - origin) / scale - mean
    doubt = _calibrated(doubt, misses, predicted, variance) + unstated_variance(samples, noise)
    doubt += _model_variance(apart, len(samples), float(np.median(variance)))
    lifetime = (mean + share * apart) * scale + origin
    return misses.result(lifetime.clip(*samples.limits), scale * np.sqrt(doubt))


def _global_prior(
    samples: Samples,
    features: np.ndarray,
    noise: np.ndarray,
    weight: np.ndarray,
    rng: np.random.Generator,
    device: torch.device,
    progress: Progress,
) -> tuple[EnsemblePrior, np.ndarray]:
    """The prior and the samples' weights. A second training leaves out what position alone explains."""
    values = samples.values
    progress("Training the global prior", 0.0)
    first = EnsemblePrior(features, values, weight, rng, device).held_out
    progress("Training the global prior", 0.5)
    local = neighbour_mean(samples, values - first / 2, weight)
    weight = 1 / np.add(*distrusting_outliers(samples, values - first, noise))
    rest = values - local + np.average(local, weights=weight)
    return EnsemblePrior(features, rest, weight, rng, device), weight


def _closed_form_share(miss: np.ndarray, gap: np.ndarray, variance: np.ndarray) -> float:
    """The s from 0 to 1 that best shrinks miss − s·gap, under a prior of 0.35 ± 0.18."""
    trust = 1 / (variance * (np.mean(miss**2 / variance) + 1e-9))
    return float(np.clip(((trust * gap * miss).sum() + 0.35 * 30) / ((trust * gap**2).sum() + 30), 0, 1))


def _model_variance(apart: np.ndarray, count: int, noise: float) -> np.ndarray:
    """The doubt about the fitted model itself, which fades with the ``count`` of samples.

    It is the noise left in about ten parameters, and a share of how far the two estimates lie ``apart``.
    """
    return 10 * noise / (count + 10) + 300 / (count + 100) * cv2.GaussianBlur(apart**2, (0, 0), 2)


def _calibrated(doubt: np.ndarray, misses: Misses, predicted: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The posterior variance ``doubt``, scaled by how the held-out misses nearby compare with it.

    ``predicted`` is the same variance at the held-out samples, and ``variance`` is every sample's noise.
    The scale is tempered because it is itself noisy. The doubt where it is dark is added.
    """
    samples, noise = misses.samples, variance[misses.chosen]
    lattice, predicted = Lattice.under(samples.layout), predicted + 1e-9
    ratio = (np.minimum(misses.miss**2, 9 * (predicted + noise)) - noise) / predicted
    information = (predicted / (predicted + noise)) ** 2
    overall = float(((information * ratio).sum() + 8) / (information.sum() + 8))
    scale = 0.8 * misses.local_mean(lattice, ratio, information, overall, pull=3.0).clip(0.1, 8) ** 0.7
    precision = lattice.window(lattice.spread(samples.points, 1 / variance[None]), 2.0)[0]
    dark = darkness_variance(precision)
    return doubt * lattice.to_pixels(scale, doubt.shape) + lattice.to_pixels(dark, doubt.shape)
