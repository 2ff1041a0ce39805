"""Each sample's noise variance, in standard units, independent of how its own photons fell.

A mean is unbiased only if its weights do not depend on the noise in its values.
"""

import numpy as np

from flimfuse.processing.sisifus.compute import ENOUGH, gram, kernel, quantiles, scattered
from flimfuse.processing.sisifus.samples import RANGE, Samples

NOISE_LIMIT = 6.0  # standard errors: an exponential's tail beyond here adds 0.6% to its mean
BY_CHANCE = 3.0  # standard errors within which a growth of the error with the value is taken as none
SLIGHT = 0.15  # so is this correlation of the two, which real structure can cause
RESCALING = 0.3, 0.05, 3.0  # bounds on 1 + β·value: at the neighbours' value, then at the sample's own
OWN_SCATTER = 0.7  # the share of a sample's squared distance from its neighbours that is its own noise
STEEPEST = -1.5  # the variance falls as 1 / light for shot noise, and a little faster over a background
LEAST_EXCESS = 0.1  # of the better samples' noise variance, which is not known any better than that
FAR = 12.0  # a squared residual counts for at most this many variances


def noise_variance(samples: Samples, brightness: np.ndarray, prior: np.ndarray | float = 0.0) -> np.ndarray:
    """The stated variance, or else one estimated from what the global ``prior`` leaves.

    ``brightness`` is the logarithm of the intensity at each sample.
    """
    light = brightness if samples.photons is None else np.log(samples.photons).astype(np.float32)
    if samples.std is None:
        return _from_scatter(samples, light, samples.values - prior)
    std = (samples.std * (1 / samples.units[1])).clip(1 / RANGE, RANGE).astype(np.float32)
    return _without_own_value(samples, std, light) ** 2


def excess_variance(residual: np.ndarray, noise: np.ndarray) -> float:
    """The variance v that residuals show beyond their noise: Σ (r² − noise − v) / (noise + v)² = 0."""
    return _excess(residual, noise, LEAST_EXCESS * quantiles(noise, 0.25)[0])


def _without_own_value(samples: Samples, std: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The error that each sample would have had at its neighbours' value.

    Most programs give an error that grows with the fitted value, std ∝ 1 + β·value, which favours low values.
    β is measured from how samples differ from the next at equal light, where noise explains that. For
    photon sums it is zero.
    """
    values, some = samples.values, scattered(len(samples) - 1, ENOUGH)
    here, there = (
        np.stack([values[at], light[at], np.log(std[at]), std[at] ** 2]) for at in (some, some + 1)
    )
    steps, variance = (there - here)[:3], there[3] + here[3]
    steps *= (steps[0] ** 2 < NOISE_LIMIT**2 * variance) / np.sqrt(
        1 + variance / (2 * quantiles(std, 0.5)[0] ** 2)
    )
    products = gram(steps)
    inverse = np.linalg.inv(products[:2, :2] + np.eye(2))
    slope = float(inverse[0] @ products[2, :2])
    if slope**2 <= (SLIGHT**2 + BY_CHANCE**2 / (len(some) + 1)) * inverse[0, 0] * products[2, 2]:
        return std
    around = samples.lattice.neighbour_mean(1 / (std**2 + quantiles(std, 0.5)[0] ** 2))(values)
    return std * np.maximum(1 + slope * around, RESCALING[0]) / np.clip(1 + slope * values, *RESCALING[1:])


def _from_scatter(samples: Samples, light: np.ndarray, values: np.ndarray) -> np.ndarray:
    """variance = a·exp(b·light), fitted by scoring to how samples differ from their neighbours."""
    squares = (values - samples.lattice.neighbour_mean(np.ones_like(light))(values)) ** 2
    squares = np.minimum(squares, 2 * FAR) + RANGE**-2
    light, slope = light - light.mean(), 0.0
    for _ in range(4):
        ratio = squares * np.exp(-slope * light)
        step = (light * (ratio / ratio.mean() - 1)).sum() / ((light**2).sum() + 1)
        slope = float(np.clip(slope + step, STEEPEST, 0))
    shape = np.exp(slope * light)
    return OWN_SCATTER * (squares / shape).mean() * shape


@kernel
def _excess(residual: np.ndarray, noise: np.ndarray, least: float) -> float:
    excess = least
    for _ in range(4):
        total = norm = np.float32(0)
        for i in range(len(noise)):
            precision = np.float32(1) / (noise[i] + np.float32(excess))
            total += (
                min(residual[i] * residual[i] * precision, np.float32(FAR)) - noise[i] * precision
            ) * precision
            norm += precision * precision
        excess = max(total / norm, least)
    return excess
