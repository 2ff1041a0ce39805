"""How far to trust each sample."""

import cv2
import numpy as np

from flimfuse.processing.sisifus.compute import kernel, quantiles, regress, scattered
from flimfuse.processing.sisifus.samples import Samples

_FITTED = 4096  # samples that the noise model is fitted on


def noise_variance(samples: Samples, brightness: np.ndarray) -> np.ndarray:
    """Each sample's noise variance, in standard units, made independent of its own noise.

    ``brightness`` is the logarithm of the intensity at each sample.
    """
    light = brightness if samples.photons is None else np.log(samples.photons).astype(np.float32)
    if samples.std is None:
        return _from_scatter(samples, light)
    std = (samples.std / samples.units[1]).clip(1e-3, 1e3).astype(np.float32)
    return _without_own_value(samples, std, light) ** 2


def contrast(samples: Samples, rows: np.ndarray, weight: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row at the ``chosen`` samples, less its weighted mean over their neighbours."""
    return _contrast(cv2.transpose(rows), weight, *samples.neighbours, chosen)


def neighbour_mean(samples: Samples, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted mean of ``values`` around each sample, without the sample itself."""
    return _neighbour_mean(values, weight, *samples.neighbours)


def misfit(residual: np.ndarray, variance: np.ndarray) -> float:
    """The variance that residuals show beyond their noise, judged robustly, and never quite zero."""
    some = scattered(len(residual), _FITTED)
    noise = variance[some]
    return _misfit(residual[some] ** 2, noise, np.float32(0.1 * quantiles(noise, 0.25)[0]))


def _without_own_value(samples: Samples, std: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The error that each sample would have had at its neighbours' value.

    A fit's error grows with its value, std ∝ 1 + β·value, so weights taken from it favour low values.
    β is measured from how neighbours differ, at equal light, so any kind of map can be treated.
    """
    values = samples.values
    (typical,) = quantiles(std, 0.5)
    weight = 1 / (std**2 + np.float32(typical**2))
    chosen = scattered(len(samples), _FITTED)
    rows = contrast(samples, np.stack([values, light, np.log(std)]), np.ones_like(std), chosen)
    ordinary = (np.abs(rows[0]) < 3) & (np.abs(values[chosen]) < 3)
    slope = np.float32(regress(rows[:2], rows[2], ordinary.astype(np.float32), ridge=1.0)[0])
    around = neighbour_mean(samples, values, weight)
    return std * np.maximum(1 + slope * around, 0.3) / np.clip(1 + slope * values, 0.05, 3)


def _from_scatter(samples: Samples, light: np.ndarray) -> np.ndarray:
    """A variance that falls as a power of the light, fitted to how samples differ from their neighbours."""
    even = np.ones_like(light)
    squares = (samples.values - neighbour_mean(samples, samples.values, even)) ** 2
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


@kernel
def _neighbour_mean(
    values: np.ndarray, weight: np.ndarray, others: np.ndarray, closeness: np.ndarray
) -> np.ndarray:
    out = np.empty_like(values)
    for i in range(len(values)):
        total, norm = np.float32(0), np.float32(1e-20)
        for j in range(others.shape[1]):
            share = closeness[i, j] * weight[others[i, j]]
            total += share * values[others[i, j]]
            norm += share
        out[i] = total / norm
    return out


@kernel
def _contrast(
    columns: np.ndarray, weight: np.ndarray, others: np.ndarray, closeness: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    out = np.empty((columns.shape[1], len(chosen)), np.float32)
    total = np.empty(columns.shape[1], np.float32)
    for n in range(len(chosen)):
        i, norm = chosen[n], np.float32(1e-20)
        total[:] = 0
        for j in range(others.shape[1]):
            other = others[i, j]
            share = closeness[i, j] * weight[other]
            norm += share
            for c in range(len(total)):
                total[c] += share * (columns[i, c] - columns[other, c])
        for c in range(len(total)):
            out[c, n] = total[c] / norm
    return out
