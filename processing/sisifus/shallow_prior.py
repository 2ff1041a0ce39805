"""The global prior of ``live``: ridge regression on random rectified features, learnt from every sample.

Each block of about 3×3 samples has a level of its own, so that a slow drift in lifetime is not put down to
shapes that happen to lie there. With φ a sample's units and w its weight, the normal equations are then

    Σ w·φφᵀ − Σ_blocks (Σ w·φ)(Σ w·φ)ᵀ / Σ w
"""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.sisifus.compute import CHUNK, ENOUGH, add_gram, gram, inlined, kernel, scattered
from flimfuse.processing.sisifus.guide import COARSE_FEATURES
from flimfuse.processing.sisifus.lattice import nearest
from flimfuse.processing.sisifus.samples import Samples

FEATURES = 1 + COARSE_FEATURES  # the brightness comes first
UNITS = 32
BLOCK = 2.5  # in spacings
BEND = 0.8  # units bend within this many standard deviations of the features' mean
STRAIGHT = 4.0  # the first few bend so far out that they act as a linear model
BRIGHTNESS_UNITS = (-1, -1, 1), (-1.6, -0.6, -0.4)  # the signs and biases of three on brightness alone
RIDGES = np.logspace(-5, 3, 25)  # as shares of the normal equations' trace


@dataclass(frozen=True, eq=False)
class ShallowPrior:
    """G = Σ output·max(hidden·(features, 1), 0). It is ``fitted`` at the samples, with some ``freedom``."""

    hidden: np.ndarray
    output: np.ndarray
    fitted: np.ndarray
    freedom: float


def shallow_prior(samples: Samples, features: np.ndarray, weight: np.ndarray, seed: int) -> ShallowPrior:
    """Learn the prior from ``features``, which is (feature, sample)."""
    some = scattered(len(samples), ENOUGH)
    hidden = _random_layer(features.take(some, axis=1), weight[some], seed)
    side = round(BLOCK * samples.lattice.spacing)
    rows, columns = (length // side + 2 for length in samples.geometry.shape)
    blocks = np.zeros((rows * columns, UNITS + 2), np.float32)
    products = np.zeros((UNITS + 2, UNITS + 2))
    block = nearest(samples.points, side, columns)
    _accumulate(hidden, features, samples.values, np.sqrt(weight), block, blocks, products)
    blocks = blocks[blocks[:, -1] > 0]
    products += np.tril(products, -1).T - gram(blocks.T / np.sqrt(blocks[:, -1]))
    output, freedom = _ridge_regression(products[:-1, :-1], len(samples) - len(blocks))
    offset, slope = np.empty((2, len(samples)), np.float32)
    tangent(hidden, output, features, offset, slope)
    return ShallowPrior(hidden, output, offset + slope * features[0], freedom)


def _random_layer(features: np.ndarray, weight: np.ndarray, seed: int) -> np.ndarray:
    """(unit, feature + 1): slopes that give each unit's input a variance of 1, then its bias."""
    rng, share = np.random.default_rng(seed), weight / weight.sum()
    mean = (features * share).sum(axis=1)
    covariance = gram((features - mean[:, None]) * np.sqrt(share))
    directions = rng.normal(size=(UNITS, FEATURES)) / (np.sqrt(np.diag(covariance)) + 1e-3)
    bias, (signs, biases) = rng.uniform(-BEND, BEND, UNITS), BRIGHTNESS_UNITS
    bias[: FEATURES + len(signs)] = *[STRAIGHT] * FEATURES, *biases
    directions[FEATURES : FEATURES + len(signs)] = np.outer(signs, np.eye(FEATURES)[0])
    slopes = directions / np.sqrt(((directions @ covariance) * directions).sum(axis=1, keepdims=True) + 1e-6)
    return np.column_stack([slopes, bias - slopes @ mean]).astype(np.float32)


def _ridge_regression(products: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """The coefficients and their degrees of freedom, averaged over the ridge λ by its evidence.

    ``products`` has the target last. With e the eigenvalues of the rest, and R what the fit leaves,
    −2·log evidence = count·log R + Σ log(1 + e/λ). The likeliest ridge alone would jump between frames.
    """
    strength, axes = np.linalg.eigh(products[:-1, :-1])
    strength, seen, total = strength.clip(0), products[-1, :-1] @ axes, abs(products[-1, -1])
    ridges = RIDGES[:, None] * (strength.sum() + 1e-3)
    left = np.maximum(total - (seen**2 / (strength + ridges)).sum(axis=1), 1e-4 * total + 1e-12)
    cost = count * np.log(left) + np.log1p(strength / ridges).sum(axis=1)
    inverse = np.average(1 / (strength + ridges), axis=0, weights=np.exp((cost.min() - cost) / 2))
    return (axes @ (inverse * seen)).astype(np.float32), float(inverse @ strength)


@kernel
def _accumulate(
    hidden: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    root_weight: np.ndarray,
    block: np.ndarray,
    blocks: np.ndarray,
    products: np.ndarray,
) -> None:
    """For φ = (units, value, 1), add w·φφᵀ to ``products`` and w·φ to each sample's row of ``blocks``."""
    f, rows = np.zeros((FEATURES, CHUNK), np.float32), np.zeros((UNITS + 2, CHUNK), np.float32)
    root = rows[-1]
    for start in range(0, len(values), CHUNK):
        count = _copy_columns(features, start, f)
        for i in range(CHUNK):
            root[i] = root_weight[start + i] if i < count else 0
            rows[UNITS, i] = root[i] * values[start + i] if i < count else 0
        for u in range(UNITS):
            for i in range(CHUNK):
                rows[u, i] = root[i] * max(_rest(hidden, u, f, i) + hidden[u, 0] * f[0, i], np.float32(0))
        add_gram(rows, products)
        for i in range(count):
            own, factor = np.uint64(block[start + i]), root[i]
            for u in range(UNITS + 2):
                blocks[own, u] += factor * rows[u, i]


@kernel
def _copy_columns(rows: np.ndarray, start: int, out: np.ndarray) -> int:
    count = min(rows.shape[1] - start, out.shape[1])
    for k in range(len(rows)):
        row = rows[k, start:]
        for i in range(count):
            out[k, i] = row[i]
    return count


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
    rest = _rest(hidden, u, f, i)
    share = output[u] * np.float32(rest + hidden[u, 0] * f[0, i] > 0)
    return share * rest, share * hidden[u, 0]


@inlined
def _rest(hidden: np.ndarray, u: int, f: np.ndarray, i: int) -> float:
    """A unit's input, but for the brightness's part."""
    rest = hidden[u, FEATURES]
    for k in range(1, FEATURES):
        rest += hidden[u, k] * f[k, i]
    return rest
