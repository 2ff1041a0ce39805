"""Each sample's noise variance, in standard units, independent of how its own photons fell.

A mean is unbiased only if its weights do not depend on the noise in its values.
"""

import numpy as np

from flimfuse.core.kernels import finite_kernel
from flimfuse.processing.sisifus.compute import ENOUGH, gram, quantiles, scattered
from flimfuse.processing.sisifus.samples import RANGE, Samples

NOISE_LIMIT = 6.0  # standard errors: an exponential's tail beyond here adds 0.6% to its mean
BY_CHANCE = 3.0  # standard errors within which a growth of the error with the value is taken as none
SLIGHT = 0.15  # so is this correlation of the two, which real structure can cause
LAGS = 1, 7  # in samples: the next one, and one beyond the neighbourhood of a fit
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
    pooled = samples.geometry.sensor is not samples.geometry.positions  # which only photon sums can be
    return (std if pooled else _without_own_value(samples, std, light)) ** 2


def excess_variance(residual: np.ndarray, noise: np.ndarray) -> float:
    """The variance v that residuals show beyond their noise: Σ (r² − noise − v) / (noise + v)² = 0."""
    return _excess(residual, noise, LEAST_EXCESS * quantiles(noise, 0.25)[0])


def _without_own_value(samples: Samples, std: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The error that each sample would have had at its neighbours' value.

    Most programs give an error that grows with the fitted value, std ∝ 1 + β·value, which favours low values.
    For photon sums β is zero, yet their errors follow their neighbours' values, which mimics β < 0 next door,
    and real structure mimics it further off. So the β nearer to zero is taken, if the two agree in sign.
    """
    (usual,) = quantiles(std, 0.5)
    slope = float(np.median([0, *(_growth(samples.values, light, std, usual, lag) for lag in LAGS)]))
    if not slope:
        return std
    around = samples.lattice.neighbour_mean(1 / (std**2 + usual**2))(samples.values)
    return (
        std
        * np.maximum(1 + slope * around, RESCALING[0])
        / np.clip(1 + slope * samples.values, *RESCALING[1:])
    )


def _growth(values: np.ndarray, light: np.ndarray, std: np.ndarray, usual: float, lag: int) -> float:
    """The slope of log std against the value at equal light, between samples whose step noise explains."""
    some = scattered(len(values), ENOUGH // 2)
    pairs = np.stack([some, (some + lag) % len(values)])
    steps = np.diff([values[pairs], light[pairs], np.log(std[pairs])], axis=1)[:, 0]
    variance = (std[pairs] ** 2).sum(axis=0)
    products = gram(
        steps * (steps[0] ** 2 < NOISE_LIMIT**2 * variance) / np.sqrt(1 + variance / (2 * usual**2))
    )
    inverse = np.linalg.inv(products[:2, :2] + np.eye(2))
    slope = float(inverse[0] @ products[2, :2])
    return slope * bool(slope**2 > (SLIGHT**2 + BY_CHANCE**2 / len(some)) * inverse[0, 0] * products[2, 2])


def _from_scatter(samples: Samples, light: np.ndarray, values: np.ndarray) -> np.ndarray:
    """variance = a·exp(b·light), fitted by scoring to how samples differ from their neighbours."""
    values = values.clip(-NOISE_LIMIT, NOISE_LIMIT)  # or a failed fit would spoil its neighbours' too
    squares = (values - samples.lattice.neighbour_mean(np.ones_like(light))(values)) ** 2 + RANGE**-2
    light, slope, level = light - light.mean(), 0.0, 2 * quantiles(squares, 0.5)[0]
    for _ in range(5):
        ratio = np.minimum(squares * np.exp(-slope * light), FAR * level)
        level = float(ratio.mean())
        step = (light * (ratio / level - 1)).sum() / ((light**2).sum() + 1)
        slope = float(np.clip(slope + step, STEEPEST, 0))
    return OWN_SCATTER * level * np.exp(slope * light)


@finite_kernel
def _excess(residual: np.ndarray, noise: np.ndarray, least: float) -> float:
    excess = least
    for _ in range(4):
        total = norm = np.float32(0)
        for i in range(len(noise)):
            precision = np.float32(1) / (noise[i] + np.float32(excess))
            score = min(residual[i] * residual[i] * precision, np.float32(FAR))
            total += (score - noise[i] * precision) * precision
            norm += precision * precision
        excess = max(float(total / norm), least)
    return excess
