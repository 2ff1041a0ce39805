"""The global prior that is learnt afresh from each frame in a few milliseconds."""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.sisifus.compute import gram, inlined, kernel, mix, scattered, weighted_sum
from flimfuse.processing.sisifus.guide import COARSE_FEATURES
from flimfuse.processing.sisifus.neighbours import contrast, neighbour_mean
from flimfuse.processing.sisifus.noise import misfit
from flimfuse.processing.sisifus.samples import Samples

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


def fit_shallow_prior(
    samples: Samples, features: np.ndarray, variance: np.ndarray, seed: int
) -> ShallowPrior:
    """Ridge regression on random rectified features, with the ridge that makes the samples most likely.

    It is fitted to how each sample differs from its neighbours, so that a slow drift in lifetime is not
    put down to shapes that happen to lie there.
    """
    values, chosen = samples.values, scattered(len(samples), TRAINED)
    extra = misfit(values - neighbour_mean(samples, values, 1 / variance), variance)
    weight = 1 / (variance + np.float32(extra))
    hidden = _random_layer(features.take(chosen, axis=1), weight[chosen], seed)
    units = _activations(hidden, features)
    rows = contrast(samples, np.vstack([units, values]), weight, chosen)
    trust = np.sqrt(weight[chosen] / (1 + (rows[-1] ** 2 * weight[chosen] / 25) ** 2))
    rows *= trust
    products = gram(rows)
    whiten = np.linalg.inv(_likeliest_root(products, len(chosen)))
    output = (whiten.T @ (whiten @ products[-1, :-1])).astype(np.float32)

    fitted = weighted_sum(output, units)
    whitened = mix(whiten.astype(np.float32), rows[:-1])
    leverage = np.minimum(np.einsum("ui,ui->i", whitened, whitened), 0.9)
    held_out = fitted.copy()
    held_out[chosen] -= (rows[-1] - weighted_sum(output, rows[:-1])) / trust * leverage / (1 - leverage)
    return ShallowPrior(hidden, output, fitted, held_out)


@inlined
def unit(hidden: np.ndarray, u: int, f: np.ndarray, i: int) -> np.float32:
    """Hidden unit ``u`` for column ``i`` of the features ``f``."""
    total = hidden[u, FEATURES]
    for k in range(FEATURES):
        total += hidden[u, k] * f[k, i]
    return max(total, np.float32(0))


@kernel
def _activations(hidden: np.ndarray, features: np.ndarray) -> np.ndarray:
    out = np.empty((len(hidden), features.shape[1]), np.float32)
    for u in range(len(hidden)):
        for i in range(features.shape[1]):
            out[u, i] = unit(hidden, u, features, i)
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
