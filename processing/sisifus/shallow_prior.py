"""The global prior of ``live``: ridge regression on hinges of the features, learnt from the samples.

Each block of a few samples has a level of its own, so that a slow drift in lifetime is not put down to
shapes that happen to lie there. With φ a sample's units and w its weight, the normal equations are then

    Σ w·φφᵀ − Σ_blocks (Σ w·φ)(Σ w·φ)ᵀ / Σ w
"""

import math
from typing import NamedTuple

import numpy as np

from flimfuse.core.kernels import finite_kernel, inlined
from flimfuse.processing.sisifus.compute import ENOUGH, add_gram, gram, scattered
from flimfuse.processing.sisifus.guide import FEATURES
from flimfuse.processing.sisifus.lattice import nearest, sums_by
from flimfuse.processing.sisifus.samples import Samples

_LIGHT, _NEAR, _WIDE, _BLOB, _RIDGE, _VALLEY, _ROUND = _EACH = np.eye(FEATURES)
HINGES = (
    *((_LIGHT, bend) for bend in (-0.6, 0.4, 1.2)),
    *((feature, bend) for feature in (_WIDE, _ROUND) for bend in (-0.5, 0.7)),
    *((shape, 0) for shape in (_BLOB, _RIDGE, _VALLEY, _BLOB - _RIDGE, _LIGHT + _BLOB - _RIDGE)),
    *((_LIGHT + other, 0) for other in (-_WIDE, _ROUND, -_ROUND, _RIDGE, _BLOB)),
    *((_WIDE + other, 0) for other in (_BLOB, _RIDGE, -_VALLEY)),
)
"""Sums of standardised features, and where each bends, in its standard deviations. An even number of them."""
UNITS = FEATURES + len(HINGES)  # the features themselves come first
_OTHERS = 1 + np.argsort([hinge[1:] == 0 for hinge, _ in HINGES])[:, :2].astype(np.uint32)
"""The features of each hinge besides the brightness, which are at most two."""
PLENTY = 2**14  # pooled samples to learn from, if the sensor has fewer pixels: 600 for each unit
BLOCK = 2.4  # in spacings: about six samples
RIDGES = np.logspace(-5, 3, 25)  # as shares of the normal equations' trace
CHUNK = 192  # samples whose units fit the processor's first cache


class ShallowPrior(NamedTuple):
    """G = c₀·z₀ + Σ c·max(z, 0), with z = slopes·features + bias. Each of the ``units`` is (slopes, bias, c).

    G is ``fitted`` at the samples, with some degrees of ``freedom``.
    """

    units: np.ndarray
    fitted: np.ndarray
    freedom: float


def shallow_prior(samples: Samples, features: np.ndarray, weight: np.ndarray) -> ShallowPrior:
    """Learn the prior from ``features``, which is (feature, sample)."""
    some = scattered(len(samples), ENOUGH)
    hidden = _hidden_layer(features.take(some, axis=1), weight[some])
    used, block = _in_blocks(samples)
    values, root, blocks = samples.values[used], np.sqrt(weight[used]), int(block.max()) + 1
    products = _normal_equations(hidden, features.take(used, axis=1), values, root, block, blocks)
    output, freedom = _ridge_regression(products, len(used) - blocks)
    rectified = np.column_stack([hidden, output])[FEATURES:]
    units = np.vstack([[*output[:FEATURES] @ hidden[:FEATURES], 1], rectified]).astype(np.float32)
    offset, slope = np.empty((2, len(samples)), np.float32)
    tangent(units, features, offset, slope)
    return ShallowPrior(units, offset + slope * features[0], freedom)


def _in_blocks(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """The samples to learn from, and the numbers of their blocks. Unless they are pooled, that is all."""
    side = round(BLOCK * samples.lattice.spacing)
    block = nearest(samples.points, side, samples.geometry.shape[1] // side + 2)
    count = (samples.geometry.shape[0] // side + 2) * (samples.geometry.shape[1] // side + 2)
    filled = np.flatnonzero(sums_by(block, np.ones(len(block), np.float32), (1, count)))
    share = max(PLENTY, samples.geometry.sensor.size // 2) / len(samples)
    chosen = filled[scattered(len(filled), math.ceil(share * len(filled)))]
    numbers = np.full(count, -1, np.int32)
    numbers[chosen] = np.arange(len(chosen))
    block = numbers.take(block)
    used = np.flatnonzero(block >= 0)
    return used, block.take(used)


def _hidden_layer(features: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(unit, feature + 1): slopes that give each unit's input a variance of 1, then its bias."""
    share = weight / weight.sum()
    mean = (features * share).sum(axis=1)
    covariance = gram((features - mean[:, None]) * np.sqrt(share))
    directions, bends = zip(*((feature, 0) for feature in _EACH), *HINGES, strict=True)
    slopes = np.array(directions) / (np.sqrt(np.diag(covariance)) + 1e-3)
    slopes /= np.sqrt(((slopes @ covariance) * slopes).sum(axis=1, keepdims=True) + 1e-6)
    return np.column_stack([slopes, -slopes @ mean - bends]).astype(np.float32)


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
    evidence = np.exp((cost.min() - cost) / 2)
    inverse = evidence @ (1 / (strength + ridges)) / evidence.sum()
    return axes @ (inverse * seen), float(inverse @ strength)


@finite_kernel
def _normal_equations(
    hidden: np.ndarray, f: np.ndarray, values: np.ndarray, root: np.ndarray, block: np.ndarray, blocks: int
) -> np.ndarray:
    """For φ = (units, value), from the features ``f``. ``root`` is √w; ``block`` numbers each sample's."""
    within, between = np.zeros((UNITS + 1, UNITS + 1)), np.zeros((UNITS + 1, UNITS + 1))
    rows, sums = np.zeros((UNITS + 1, CHUNK), np.float32), np.zeros((blocks, UNITS + 2), np.float32)
    for start in range(0, len(values), CHUNK):
        count, first = min(len(values) - start, CHUNK), np.uint64(start)
        for u in range(UNITS):
            floor = np.float32(-1e30 if u < FEATURES else 0)
            for i in range(count):
                at = first + np.uint64(i)
                rows[u, i] = root[at] * max(_rest(hidden, u, f, at) + hidden[u, 0] * f[0, at], floor)
        for i in range(count):
            own, factor = np.uint64(block[start + i]), root[start + i]
            rows[UNITS, i] = factor * values[start + i]
            sums[own, UNITS + 1] += factor * factor
            for u in range(UNITS + 1):
                sums[own, u] += factor * rows[u, i]
        add_gram(rows, count, within)
    for start in range(0, blocks, CHUNK):
        count = min(blocks - start, CHUNK)
        for i in range(count):
            factor = np.float32(1) / np.sqrt(sums[start + i, UNITS + 1] + np.float32(1e-30))
            for u in range(UNITS + 1):
                rows[u, i] = factor * sums[start + i, u]
        add_gram(rows, count, between)
    return within - between


@finite_kernel
def tangent(units: np.ndarray, f: np.ndarray, offset: np.ndarray, slope: np.ndarray) -> None:
    """G at each column of the features ``f``, as offset + slope·brightness."""
    for i in range(len(offset)):
        offset[i], slope[i] = units[0, -1] * _rest(units, 0, f, i), units[0, -1] * units[0, 0]
    for u in range(1, len(units), 2):  # in pairs, to share the loads and the stores
        (a, b), (c, d) = _OTHERS[u - 1], _OTHERS[u]
        one = units[u, 0], units[u, a], units[u, b], units[u, FEATURES], units[u, FEATURES + 1]
        two = units[u + 1, 0], units[u + 1, c], units[u + 1, d], units[u + 1, FEATURES], units[u + 1, -1]
        for i in range(len(offset)):
            level, rise = _hinge(one, f[0, i], f[a, i], f[b, i])
            further, steeper = _hinge(two, f[0, i], f[c, i], f[d, i])
            offset[i] += level + further
            slope[i] += rise + steeper


@finite_kernel
def _hinge(unit: tuple, light: float, first: float, second: float) -> tuple[float, float]:
    """One unit's offset and slope."""
    of_light, of_first, of_second, bias, c = unit
    rest = bias + of_first * first + of_second * second
    share = c if rest + of_light * light > 0 else np.float32(0)
    return share * rest, share * of_light


@inlined
def _rest(units: np.ndarray, u: int, f: np.ndarray, i: int) -> float:
    """A unit's input z, but for the brightness's part."""
    rest = units[u, FEATURES]
    for k in range(1, FEATURES):
        rest += units[u, k] * f[k, i]
    return rest
