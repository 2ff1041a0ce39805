"""The ``best`` preset: a learnt global prior, then a Gaussian process that weighs it against the local one.

It starts from ``live``, whose weights and outliers it keeps. That estimate is also mixed in as far as it
helps on held-out samples, which steadies the result where the samples are few or noisy.
"""

import cv2
import numpy as np

from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import chosen_device, tensor, without_torch_threads
from flimfuse.processing.sisifus.compute import dot, weighted_mean
from flimfuse.processing.sisifus.covariance import Covariance
from flimfuse.processing.sisifus.description import Description
from flimfuse.processing.sisifus.ensemble_prior import EnsemblePrior
from flimfuse.processing.sisifus.held_out import HeldOut
from flimfuse.processing.sisifus.kriging import Kriging
from flimfuse.processing.sisifus.lattice import pixels, read
from flimfuse.processing.sisifus.live import Live
from flimfuse.processing.sisifus.noise import excess_variance
from flimfuse.processing.sisifus.tiles import solve_in_tiles

TRUSTED = 0.75  # of the shallow prior: the networks do not learn the drift that the rest leaves to position
USUAL_SHARE, SHARE_PRECISION = 0.5, 15  # the share of ``live`` is expected to be 0.5 ± 0.25
PARAMETERS = 3  # the noise of about this many fitted parameters reaches each pixel
DISAGREEMENT, FEW = 0.05, 100  # this share of the presets' squared gap is error, and more with few samples


@without_torch_threads()
def upsample_best(
    intensity: np.ndarray, start: Live, seed: int, device: str | None, progress: Progress
) -> tuple[np.ndarray, HeldOut]:
    """The (lifetime, standard error) at every pixel, and the held-out residuals."""
    on, rng, live = chosen_device(device), np.random.default_rng(seed), start.held_out
    samples, screened = live.samples, live.screened
    values, weight = samples.values, screened.weight()
    progress("Describing the guide", 0.0)
    description = Description(intensity, samples, weight)
    progress("Training the global prior", 0.0)
    drift = samples.lattice.neighbour_mean(weight)(values - TRUSTED * start.prior)
    labels = values - drift + weighted_mean(drift, weight)
    prior = EnsemblePrior(tensor(description.features, on), labels, weight, rng)
    described = description.complete(prior, weighted_mean(prior.held_out, weight))

    spread = np.sqrt(excess_variance((values - prior.held_out) * screened.trust, screened.noise))
    model = Covariance(description.features.shape[1], spread, weighted_mean(values, weight), on)
    noise = screened.noise + (screened.noise + screened.excess) * (1 / screened.trust - 1)
    kriging = Kriging(model, described, values, noise)
    kriging.fit(weight.astype(np.float64), rng, progress)
    (mean, variance), left_out = solve_in_tiles(kriging, description.window, samples, progress)

    residual, predicted = np.where(np.isnan(left_out), [live.residual, live.variance], left_out)
    share = _live_share(residual, residual - live.residual, weight)
    residual += share * (live.residual - residual)
    held_out = live._replace(residual=residual, variance=predicted + 1e-9)
    calibration = np.stack([held_out.scale(), held_out.unseen_variance()])
    factor, unseen = read(calibration, pixels(mean.shape), samples.lattice.cell).reshape(2, *mean.shape)
    origin, scale = samples.units
    apart = (start.images[0] - origin) / scale - mean
    variance = factor * variance + unseen + PARAMETERS / weight.sum()
    variance += (DISAGREEMENT + FEW / (len(samples) + FEW)) * cv2.GaussianBlur(apart**2, (0, 0), 2)
    lifetime = ((mean + share * apart) * scale + origin).clip(*samples.limits)
    return np.array([lifetime, scale * np.sqrt(variance)], np.float32), held_out


def _live_share(residual: np.ndarray, gap: np.ndarray, weight: np.ndarray) -> float:
    """The s from 0 to 1 that minimises Σ weight·(residual − s·gap)², under its prior."""
    weighted = weight * gap / (np.mean(weight * residual**2) + 1e-9)
    share = (dot(weighted, residual) + USUAL_SHARE * SHARE_PRECISION) / (dot(weighted, gap) + SHARE_PRECISION)
    return float(np.clip(share, 0, 1))
