"""How far to trust each sample."""

import numpy as np

from flimfuse.processing.sisifus.compute import kernel, quantiles, regress, scattered
from flimfuse.processing.sisifus.neighbours import contrast, neighbour_mean
from flimfuse.processing.sisifus.samples import Samples

_FITTED = 4096  # samples that the noise model is fitted on


def noise_variance(samples: Samples, brightness: np.ndarray) -> np.ndarray:
    """Each sample's noise variance, in standard units, made independent of its own noise.

    ``brightness`` is the logarithm of the intensity at each sample.
    """
    light = _light(samples, brightness)
    if samples.std is None:
        return _from_scatter(samples, light, samples.values)
    std = (samples.std / samples.units[1]).clip(1e-3, 1e3).astype(np.float32)
    return _without_own_value(samples, std, light) ** 2


def revised_variance(
    samples: Samples, brightness: np.ndarray, noise: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """``noise``, estimated again without what the held-out global ``prior`` explains, if not stated."""
    if samples.std is not None:
        return noise
    return np.minimum(noise, _from_scatter(samples, _light(samples, brightness), samples.values - prior))


def unstated_variance(samples: Samples, noise: np.ndarray) -> float:
    """With no stated errors, the part of the estimated ``noise`` that may as well be fine detail."""
    return 0.25 * quantiles(noise, 0.5)[0] if samples.std is None else 0.0


def misfit(residual: np.ndarray, variance: np.ndarray) -> float:
    """The variance that residuals show beyond their noise, judged robustly, and never quite zero."""
    some = scattered(len(residual), _FITTED)
    noise = variance[some]
    return _misfit(residual[some] ** 2, noise, np.float32(0.1 * quantiles(noise, 0.25)[0]))


def _light(samples: Samples, brightness: np.ndarray) -> np.ndarray:
    return brightness if samples.photons is None else np.log(samples.photons).astype(np.float32)


def _without_own_value(samples: Samples, std: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The error that each sample would have had at its neighbours' value.

    A fit's error grows with its value, std ∝ 1 + β·value, so weights taken from it favour low values.
    β is measured from how neighbours differ, at equal light, so any kind of map can be treated.
    """
    values = samples.values
    (typical,) = quantiles(std, 0.5)
    weight = 1 / (std**2 + np.float32(typical**2))
    chosen = scattered(len(samples), _FITTED)
    rows = contrast(samples, np.column_stack([values, light, np.log(std)]), np.ones_like(std), chosen)
    ordinary = (np.abs(rows[0]) < 3) & (np.abs(values[chosen]) < 3)
    slope = np.float32(regress(rows[:2], rows[2], ordinary.astype(np.float32), ridge=1.0)[0])
    around = neighbour_mean(samples, values, weight)
    return std * np.maximum(1 + slope * around, 0.3) / np.clip(1 + slope * values, 0.05, 3)


def _from_scatter(samples: Samples, light: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A variance that falls as a power of the light, fitted to how samples differ from their neighbours."""
    even = np.ones_like(light)
    squares = (values - neighbour_mean(samples, values, even)) ** 2
    squares = np.minimum(squares, 25) + np.float32(1e-6)
    light = light - light.mean()
    slope = 0.0
    for _ in range(4):
        ratio = squares * np.exp(-slope * light)
        step = (light * (ratio / ratio.mean() - 1)).sum() / ((light**2).sum() + 1)
        slope = float(np.clip(slope + step, -1.5, 0))
    shape = np.exp(slope * light)
    return (0.7 * (squares / shape).mean() * shape).astype(np.float32)


@kernel
def _misfit(squares: np.ndarray, noise: np.ndarray, floor: float) -> float:
    extra = floor
    for _ in range(4):
        total = norm = 0.0
        for i in range(len(noise)):
            expected = np.float64(noise[i] + extra)
            total += (min(squares[i], 12 * expected) - noise[i]) / expected**2
            norm += 1 / expected**2
        extra = max(total / norm, floor)
    return extra
