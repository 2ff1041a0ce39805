"""The ``live`` preset: both priors and the retrieval in closed form, fast enough for a stream."""

import numpy as np

from flimfuse.processing.sisifus import local_prior
from flimfuse.processing.sisifus.compute import quantiles, regress, scattered, weighted_sum
from flimfuse.processing.sisifus.guide import make_guide, relative_intensity
from flimfuse.processing.sisifus.interpolation import held_out_interpolation
from flimfuse.processing.sisifus.lattice import Lattice
from flimfuse.processing.sisifus.noise import distrusting_outliers, misfit, neighbour_mean, noise_variance
from flimfuse.processing.sisifus.render import render
from flimfuse.processing.sisifus.result import Upsampled
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.shallow_prior import TRAINED, fit_shallow_prior

P = dict(stiff=1.0, ex=0.5, ridge=4.0, err=0.7, pv=1.0)


def upsample_live(intensity: np.ndarray, samples: Samples, seed: int) -> Upsampled:
    """Upsample one frame."""
    guide = make_guide(relative_intensity(intensity))
    points, values = samples.points, samples.values
    features = guide.at(points)
    noise = noise_variance(samples, features[0])
    prior = fit_shallow_prior(samples, features, noise, seed)

    around = neighbour_mean(samples, values - prior.fitted, 1 / noise)
    miss = values - prior.held_out - around
    extra = misfit(miss, noise)
    variance = distrusting_outliers(miss, noise, extra)
    weight = 1 / (variance + np.float32(P["ex"] * extra))
    level = np.float32((weight * (values - prior.fitted)).sum() / weight.sum())
    residual = values - prior.fitted - level
    centre = np.float32(features[0].mean())
    brightness = features[0] - centre
    mean_prior = np.float32(prior.fitted.mean())
    stiffness = P["stiff"] / (misfit(residual, variance) + extra)

    lattice = Lattice.under(samples.layout)
    own = local_prior.moments(weight, residual, brightness, prior.fitted - mean_prior)
    planes = lattice.spread(points, own)
    chosen = scattered(len(samples), TRAINED)
    at = points[chosen]
    sums, others = [], []
    for index, width in enumerate(local_prior.WIDTHS):
        summed = lattice.window(planes if index in local_prior.LINES else planes[:2], width)
        sums.append(summed.reshape(len(summed), -1))
        others.append(lattice.read(at, summed) - own[: len(summed), chosen] * lattice.own_share(at, width))

    details, lines, doubt = local_prior.terms(others, stiffness)
    rows = np.vstack(
        [
            details,
            lines[:, 0] * (brightness[chosen] - lines[:, 1]),
            prior.held_out[chosen] - mean_prior - lines[:, 2],
        ]
    )
    target = (values - prior.held_out - level)[chosen]
    usual = np.array([1, 0, 0.8, 0, 0.5, 0, 0.3, 0, 0, 0, 0, 0])
    trust = 1 / (variance[chosen] + np.float32(extra))
    shares = usual + regress(rows, target - weighted_sum(usual, rows), trust, P["ridge"])
    miss = target - weighted_sum(shares, rows)

    details, lines, doubt = local_prior.terms(sums, stiffness)
    slopes = shares[8:10, None].astype(np.float32) * lines[:, 0]
    gain = 1 + shares[10:].sum()
    offset = weighted_sum(shares[:8], details) - (slopes * (lines[:, 1] + centre)).sum(axis=0)
    offset += level - weighted_sum(shares[10:], lines[:, 2] + mean_prior)
    excess = lattice.window(
        lattice.spread(at, np.stack([trust**2, trust**2 * (miss**2 - noise[chosen])])), 3.0
    )
    pull = 8 * float((trust**2).mean())
    overall = misfit(miss, noise[chosen])
    local = np.maximum((excess[1] + pull * overall) / (excess[0] + pull), 0.5 * overall).ravel()
    spread = np.sqrt(P["err"] * local + P["pv"] * 0.3 * doubt)

    origin, scale = samples.units
    nodes = np.stack([offset * scale + origin, slopes.sum(axis=0) * scale, spread * scale])
    limits = float(samples.measured.min()), float(samples.measured.max())
    lifetime, std = render(
        guide,
        prior.hidden,
        prior.output * np.float32(gain * scale),
        nodes.reshape(3, *lattice.shape),
        lattice.cell,
        limits,
    )
    plain = (values - held_out_interpolation(samples))[chosen]
    weight = 1 / (noise[chosen] + quantiles(noise, 0.5)[0])
    errors = [scale * float(np.sqrt((weight * e**2).sum() / weight.sum())) for e in (miss, plain)]
    return Upsampled(samples.layout.masked(lifetime), samples.layout.masked(std), *errors)
