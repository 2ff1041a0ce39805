"""The global prior that is learnt from one frame in a few milliseconds."""

from dataclasses import dataclass

import numpy as np

from flimfuse.core.stream import Memory
from flimfuse.processing.sisifus.compute import gram, inlined, kernel, mix, quantiles, scattered, weighted_sum
from flimfuse.processing.sisifus.guide import COARSE_FEATURES
from flimfuse.processing.sisifus.neighbours import contrast, neighbour_mean
from flimfuse.processing.sisifus.noise import misfit
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.staleness import alike, traces

FEATURES = 1 + COARSE_FEATURES
UNITS = 32
TRAINED = 6000


@dataclass(frozen=True, eq=False)
class ShallowPrior:
    """G = Σ output·max(hidden·(features, 1), 0), with its values at the samples.

    ``held_out`` is what G would have been at each sample without that sample.
    """

    hidden: np.ndarray
    output: np.ndarray
    fitted: np.ndarray
    held_out: np.ndarray


def shallow_prior(
    samples: Samples, features: np.ndarray, variance: np.ndarray, seed: int, memory: Memory
) -> ShallowPrior:
    """The prior in ``memory``, as long as it fits as it did there; else one learnt from these samples."""
    values, scale = samples.values, samples.units[1]
    extra = misfit(values - neighbour_mean(samples, values, 1 / variance), variance)
    if memory:
        output = (memory["output"] / scale).astype(np.float32)
        fitted = _values(memory["hidden"], output, features)
        if alike(memory, traces(samples, fitted, variance, extra, memory["span"])):
            return ShallowPrior(memory["hidden"], output, fitted, fitted)
    prior = _learn(samples, features, 1 / (variance + np.float32(extra)), seed)
    span = np.multiply(quantiles(prior.fitted, 0.005, 0.995), scale)
    memory |= traces(samples, prior.held_out, variance, extra, span)
    memory |= {"hidden": prior.hidden, "output": prior.output * np.float64(scale)}
    return prior


def _learn(samples: Samples, features: np.ndarray, weight: np.ndarray, seed: int) -> ShallowPrior:
    """Ridge regression on random rectified features, with the ridge that makes the samples most likely.

    It is fitted to how each sample differs from its neighbours, so that a slow drift in lifetime is not
    put down to shapes that happen to lie there.
    """
    chosen = scattered(len(samples), TRAINED)
    hidden = _random_layer(features.take(chosen, axis=1), weight[chosen], seed)
    rows = contrast(samples, _units_and_values(hidden.T.copy(), features, samples.values), weight, chosen)
    trust = np.sqrt(weight[chosen] / (1 + (rows[-1] ** 2 * weight[chosen] / 25) ** 2))
    rows *= trust
    products = gram(rows)
    whiten = np.linalg.inv(_likeliest_root(products, len(chosen)))
    output = (whiten.T @ (whiten @ products[-1, :-1])).astype(np.float32)

    fitted = _values(hidden, output, features)
    whitened = mix(whiten.astype(np.float32), rows[:-1])
    leverage = np.minimum(np.einsum("ui,ui->i", whitened, whitened), 0.9)
    held_out = fitted.copy()
    held_out[chosen] -= (rows[-1] - weighted_sum(output, rows[:-1])) / trust * leverage / (1 - leverage)
    return ShallowPrior(hidden, output, fitted, held_out)


@kernel
def tangent(
    hidden: np.ndarray, output: np.ndarray, f: np.ndarray, offset: np.ndarray, slope: np.ndarray
) -> None:
    """G at each column of the features ``f``, as offset + slope·brightness. Units are taken in pairs."""
    offset[:] = slope[:] = 0
    for u in range(0, len(output), 2):
        for i in range(len(offset)):
            first, second = _unit(hidden, output, u, f, i), _unit(hidden, output, u + 1, f, i)
            offset[i] += first[0] + second[0]
            slope[i] += first[1] + second[1]


@inlined
def _unit(hidden: np.ndarray, output: np.ndarray, u: int, f: np.ndarray, i: int) -> tuple:
    rest = hidden[u, FEATURES]
    for k in range(1, FEATURES):
        rest += hidden[u, k] * f[k, i]
    share = output[u] * np.float32(rest + hidden[u, 0] * f[0, i] > 0)
    return share * rest, share * hidden[u, 0]


def _values(hidden: np.ndarray, output: np.ndarray, features: np.ndarray) -> np.ndarray:
    offset, slope = np.empty((2, features.shape[1]), np.float32)
    tangent(hidden, output, features, offset, slope)
    return offset + slope * features[0]


@kernel
def _units_and_values(weights: np.ndarray, features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each sample, its hidden units and then its value. ``weights`` is the layer, transposed."""
    out = np.empty((len(values), weights.shape[1] + 1), np.float32)
    for i in range(len(values)):
        for u in range(weights.shape[1]):
            total = weights[FEATURES, u]
            for k in range(FEATURES):
                total += weights[k, u] * features[k, i]
            out[i, u] = max(total, np.float32(0))
        out[i, -1] = values[i]
    return out


def _random_layer(features: np.ndarray, weight: np.ndarray, seed: int) -> np.ndarray:
    """Units that bend within the features' range: some for brightness alone, the rest in any direction.

    The first few bend so far out that they act as a linear model.
    """
    rng = np.random.default_rng(seed)
    share = weight / weight.sum()
    mean = (features * share).sum(axis=1)
    covariance = gram((features - mean[:, None]) * np.sqrt(share))
    directions = rng.normal(size=(UNITS, FEATURES)) / (np.sqrt(np.diag(covariance)) + 1e-3)
    bias = rng.uniform(-0.8, 0.8, UNITS)
    bias[:FEATURES] = 4.0
    directions[FEATURES : FEATURES + 3] = np.outer([-1, -1, 1], np.eye(FEATURES)[0])
    bias[FEATURES : FEATURES + 3] = -1.6, -0.6, -0.4
    slopes = directions / np.sqrt(((directions @ covariance) * directions).sum(axis=1, keepdims=True) + 1e-6)
    return np.column_stack([slopes, bias - slopes @ mean]).astype(np.float32)


def _likeliest_root(products: np.ndarray, count: int) -> np.ndarray:
    """The Cholesky factor of the normal equations, under the ridge that maximises the evidence.

    ``products`` has the target as its last row, so the last pivot is the root of what the fit leaves.
    """
    ridges = (np.trace(products[:-1, :-1]) + 1e-9) * np.logspace(-5, 3, 25)
    lift = np.column_stack([*[ridges] * UNITS, np.full(len(ridges), 1e-4 * products[-1, -1] + 1e-12)])
    roots = np.linalg.cholesky(products + lift[:, None] * np.eye(UNITS + 1))
    pivots = np.log(np.diagonal(roots, axis1=1, axis2=2))
    cost = count * pivots[:, -1] + pivots[:, :-1].sum(axis=1) - UNITS * np.log(ridges) / 2
    return roots[np.argmin(cost), :-1, :-1]
