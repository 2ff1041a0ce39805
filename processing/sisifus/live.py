"""The ``live`` preset: both priors and the retrieval in closed form, fast enough for a stream.

The retrieval adds the local prior's terms to the global prior, in the shares that best predict held-out
samples, and then draws the result towards each sample as far as that sample's precision warrants.
"""

from operator import call

import numpy as np

from flimfuse.core.parallel import in_parallel
from flimfuse.core.stream import Memory
from flimfuse.processing.sisifus.compute import regress, scattered, weighted_sum
from flimfuse.processing.sisifus.guide import coarse_features, log_brightness
from flimfuse.processing.sisifus.held_out import Misses, darkness_variance
from flimfuse.processing.sisifus.lattice import Lattice, read
from flimfuse.processing.sisifus.local_prior import USUAL_SHARES, LocalPrior
from flimfuse.processing.sisifus.noise import misfit, noise_variance, revised_variance, unstated_variance
from flimfuse.processing.sisifus.outliers import distrusting_outliers
from flimfuse.processing.sisifus.render import render
from flimfuse.processing.sisifus.result import Upsampled
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.shallow_prior import TRAINED, shallow_prior


def upsample_live(intensity: np.ndarray, samples: Samples, seed: int, memory: Memory) -> Upsampled:
    """Upsample one frame. Only the global prior can come from another, through ``memory``."""
    (lifetime, std), misses = closed_form(intensity, samples, seed, memory)
    return misses.result(lifetime, std)


def closed_form(
    intensity: np.ndarray, samples: Samples, seed: int, memory: Memory
) -> tuple[np.ndarray, Misses]:
    """The (lifetime, standard error) at every pixel, and the misses on held-out samples."""
    light = log_brightness(intensity)
    points, values, lattice = samples.points, samples.values, Lattice.under(samples.layout)
    seen = read(light[None], points)
    coarse, noise = in_parallel(
        call, [lambda: coarse_features(light), lambda: noise_variance(samples, seen[0])]
    )
    features = np.vstack([seen, read(coarse, points, 2)])
    prior = shallow_prior(samples, features, noise, seed, memory)
    noise = revised_variance(samples, seen[0], noise, prior.held_out)

    variance, extra = distrusting_outliers(samples, values - prior.held_out, noise)
    weight = 1 / (variance + 1.5 * extra)
    level, usual_light, usual_prior = (
        float(np.average(row, weights=weight)) for row in (values - prior.fitted, features[0], prior.fitted)
    )
    residual, brightness = values - prior.fitted - level, features[0] - usual_light
    stiffness = 1 / (misfit(residual, variance) + extra)
    local = LocalPrior(lattice, points, weight, residual, brightness, prior.fitted - usual_prior, stiffness)

    chosen = scattered(len(samples), TRAINED)
    terms = local.held_out_terms(chosen, prior.held_out[chosen] - usual_prior)
    target, trust = (values - prior.held_out - level)[chosen], 1 / (variance[chosen] + 0.5 * extra)
    shares = USUAL_SHARES + regress(terms, target - weighted_sum(USUAL_SHARES, terms), trust, ridge=8.0)
    misses = Misses(samples, chosen, target - weighted_sum(shares, terms), noise[chosen])

    nodes, gain = local.on_lattice(shares)
    offset, slope, error = nodes
    offset += level - gain * usual_prior - slope * usual_light
    excess = _excess_variance(misses, lattice, trust)
    offset += _towards_samples(
        samples, lattice, (1 + gain) * prior.fitted, features[0], nodes, excess, variance
    )
    added = darkness_variance(local.precision) + unstated_variance(samples, noise)
    np.sqrt(excess + 0.15 * error + added, out=error)

    origin, scale = samples.units
    nodes *= scale
    offset += origin
    output = prior.output * ((1 + gain) * scale)
    return render(light, coarse, prior.hidden, output, nodes, lattice.cell, samples.limits), misses


def _excess_variance(misses: Misses, lattice: Lattice, trust: np.ndarray) -> np.ndarray:
    """At each node, how much more the held-out samples nearby are missed than their noise explains."""
    overall, weight = misfit(misses.miss, misses.noise), trust**2
    local = misses.local_mean(
        lattice, misses.miss**2 - misses.noise, weight, overall, 8 * float(weight.mean())
    )
    return np.maximum(local, overall / 2)


def _towards_samples(
    samples: Samples,
    lattice: Lattice,
    prior: np.ndarray,
    brightness: np.ndarray,
    nodes: np.ndarray,
    excess: np.ndarray,
    variance: np.ndarray,
) -> np.ndarray:
    """The change of offset that makes the image pass through precise samples and leaves noisy ones alone.

    Held-out samples cannot choose this, since it acts closer to a sample than its neighbours lie.
    """
    offset, slope, doubt = read(np.stack([*nodes[:2], excess]), samples.points, lattice.cell)
    left = (samples.values - prior - offset - slope * brightness) * (doubt / (doubt + variance)) ** 2
    summed, count = lattice.window(lattice.spread(samples.points, np.stack([left, np.ones_like(left)])), 0.35)
    return summed / (count + 0.1)
