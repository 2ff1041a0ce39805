"""The ``best`` preset: a learnt global prior, then a Gaussian process that weighs it against the local one.

It starts from ``live``, whose weights and outliers it keeps. That estimate is also mixed in as far as it
helps on held-out samples, which steadies the result where the samples are few or noisy.
"""

from dataclasses import replace

import cv2
import numpy as np

from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import chosen_device, without_torch_threads
from flimfuse.processing.sisifus.compute import dot, weighted_mean
from flimfuse.processing.sisifus.covariance import Covariance
from flimfuse.processing.sisifus.description import Description
from flimfuse.processing.sisifus.ensemble_prior import EnsemblePrior
from flimfuse.processing.sisifus.held_out import HeldOut
from flimfuse.processing.sisifus.kriging import Kriging
from flimfuse.processing.sisifus.live import closed_form
from flimfuse.processing.sisifus.noise import excess_variance
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.tiles import solve_in_tiles

USUAL_SHARE, SHARE_PRECISION = 0.35, 30  # the share of ``live`` is expected to be 0.35 ± 0.18
PARAMETERS = 10  # about how many of the process's parameters the samples determine, each with its noise
FEW = 300  # with this many samples, the two presets' disagreement is as large as the error of the model


@without_torch_threads()
def learnt(
    intensity: np.ndarray, samples: Samples, seed: int, device: str | None, progress: Progress
) -> tuple[np.ndarray, HeldOut]:
    """The (lifetime, standard error) at every pixel, and the held-out residuals."""
    on, rng, values = chosen_device(device), np.random.default_rng(seed), samples.values
    progress("Describing the guide", 0.0)
    (quick, _), live, shallow = closed_form(intensity, samples, seed)
    weight = live.screened.weight()
    description = Description(intensity, samples, weight)

    progress("Training the global prior", 0.0)
    drift = samples.lattice.neighbour_mean(weight)(values - shallow / 2)  # what position alone might explain
    prior = EnsemblePrior(
        description.features, values - drift + weighted_mean(drift, weight), weight, rng, on
    )
    described = description.complete(prior, weighted_mean(prior.held_out, weight))

    left = (values - prior.held_out) * live.screened.trust
    spread = np.sqrt(excess_variance(left, live.screened.noise))
    model = Covariance(description.features.shape[1], spread, weighted_mean(values, weight), on)
    kriging = Kriging(model, described, values, live.screened.variance(), on)
    kriging.fit(weight.astype(np.float64), rng, progress)
    (mean, variance), left_out = solve_in_tiles(kriging, description.window, samples, progress)
    return finish(samples, quick, live, mean, variance, left_out)


def finish(samples, quick, live, mean, variance, left_out):
    weight = live.screened.weight()
    residual, predicted = np.where(np.isnan(left_out), [live.residual, live.variance], left_out)

    share = _live_share(residual, residual - live.residual, weight)
    held_out = replace(
        live, residual=residual + share * (live.residual - residual), variance=predicted + 1e-9
    )
    origin, scale = samples.units
    apart, lattice = (quick - origin) / scale - mean, samples.lattice
    variance *= lattice.to_pixels(held_out.scale(), mean.shape)
    variance += lattice.to_pixels(held_out.unseen_variance(), mean.shape) + PARAMETERS / weight.sum()
    variance += FEW / (len(samples) + FEW / 3) * cv2.GaussianBlur(apart**2, (0, 0), 2)
    lifetime = ((mean + share * apart) * scale + origin).clip(*samples.limits)
    return np.array([lifetime, scale * np.sqrt(variance)], np.float32), held_out


def _live_share(residual: np.ndarray, gap: np.ndarray, weight: np.ndarray) -> float:
    """The s from 0 to 1 that minimises Σ weight·(residual − s·gap)², under its prior."""
    weighted = weight * gap / (np.mean(weight * residual**2) + 1e-9)
    share = (dot(weighted, residual) + USUAL_SHARE * SHARE_PRECISION) / (dot(weighted, gap) + SHARE_PRECISION)
    return float(np.clip(share, 0, 1))
