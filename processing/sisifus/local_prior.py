"""The local prior of ``live``: what nearby samples say that the global prior G does not.

From the widest window in, the weighted mean of the residual r = y − G corrects the estimate m so far:

    step = Σ w·(r − m) / (Σ w + 1/v)

where v is the variance of the detail at that width. The terms of the retrieval are these steps, the parts of
them that stand out of the noise (edges), a line of r against brightness, and G less its local mean. They are
summed in the shares that best predict each node from the others: taking a node's own sums out of the windows
gives the terms exactly as they would have been without its samples.
"""

from typing import NamedTuple

import numpy as np

from flimfuse.processing.sisifus.bounded_window import BoundedWindow
from flimfuse.processing.sisifus.compute import dot, gram, kernel
from flimfuse.processing.sisifus.lattice import Lattice

WIDTHS = (None, 4.0, 1.8, 0.95, 0.55)  # in spacings; None is the region that the guide's edges bound
NARROW = 2  # the last two must know where between the nodes a sample lies, and set the error
USUAL_SHARES = np.array([1, 0, 0.7, 0, 0.6, 0, 0.3, 0, 0.1, 0, 0, 0])  # step, edge, …, line, G
SHARE_PRECISION = 6.0  # the shares are expected within 0.4 of the usual
EDGE_SCORE = 5.0  # the squared score at which half of a step counts as an edge
EASE, COMMON = 8.0, 0.5  # steps take v as 8·(v + ½·the mean v), since the shares shrink them again
LEAST_CONTRAST = 0.05  # added to a window's variance of brightness, so that the camera's noise sets no slope
LEFT, UNRESOLVED = 0.35, 0.06  # of 1 / (Σ w + 1/2v) and of the finest v: set by coverage on simulations


class LocalPrior(NamedTuple):
    """r ≈ offset + slope·brightness + gain·G, with its ``variance``. All but the gain are planes of nodes."""

    offset: np.ndarray
    slope: np.ndarray
    gain: float
    variance: np.ndarray


def local_prior(
    lattice: Lattice, bounded: BoundedWindow, weight: np.ndarray, centred: list[np.ndarray]
) -> tuple[LocalPrior, LocalPrior]:
    """The prior from all the samples, and at each node from those of the others.

    ``centred`` has the samples' r, brightness b and G, each with a mean of zero.
    """
    residual, brightness, prior = centred
    pulled, lit = weight * residual, weight * brightness
    rows = weight, pulled, lit, lit * brightness, lit * residual, weight * prior
    own = np.stack([lattice.sums(row) for row in rows])
    sums, line = np.empty((len(WIDTHS), 2, *lattice.shape), np.float32), np.empty_like(own)
    for level, width in enumerate(WIDTHS):
        for plane, out in zip(own, sums[level], strict=False):
            lattice.window(plane, width, out) if width else bounded(plane, out)
    for plane, out in zip(own, line, strict=True):
        lattice.window(plane, WIDTHS[-1], out)
    detail = _detail_variances(own, sums)
    stiffness = (1 / (EASE * (detail + COMMON * detail.mean()))).astype(np.float32)

    def terms(left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        flat = (planes.reshape(*planes.shape[:-2], -1) for planes in (sums, line, left_out))
        variance = sum(
            LEFT / (np.maximum(total - left_out[0], 0) + float(0.5 / v))
            for total, v in zip(sums[-NARROW:, 0], detail[-NARROW:], strict=True)
        )
        return *_terms(*flat, stiffness), variance + float(UNRESOLVED * detail[-1])

    def summed(steps: np.ndarray, fitted: np.ndarray, variance: np.ndarray) -> LocalPrior:
        slope, light, level = fitted.reshape(3, *lattice.shape)
        slope = shares[-2] * slope
        offset = np.einsum("t,ti", shares[:-2], steps).reshape(lattice.shape)
        return LocalPrior(offset - slope * light - shares[-1] * level, slope, float(shares[-1]), variance)

    held_out = terms(own)
    shares = _shares(*held_out[:2], own.reshape(len(own), -1))
    for k, plane in enumerate(lattice.spread(np.stack(rows[:2]))):
        for level in range(-NARROW, 0):
            lattice.window(plane, WIDTHS[level], sums[level, k])
    return summed(*terms(np.zeros_like(own))), summed(*held_out)


def _detail_variances(own: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """How much more samples covary with the others in each window than in the one before.

    Products of different samples hold no noise on average, so the stated errors need not be exact. An
    estimate c ± s becomes (c + √(c² + 4s²)) / 2, which is positive, and s where the samples cannot tell.
    """
    pairs, products = (
        np.array([dot(own[k], plane) for plane in sums[:, k]]) - dot(own[k], own[k]) for k in (0, 1)
    )
    pairs = pairs.clip(0) + 1
    found = np.diff(products / pairs, prepend=0)
    return (found + np.sqrt(found**2 + 4 / pairs)) / 2


def _shares(steps: np.ndarray, fitted: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The ridge regression of each node's mean residual on its held-out terms."""
    root, (slope, light, level) = np.sqrt(own[0]), fitted
    residual, brightness, prior = own[[1, 2, 5]] / (root + 1e-20)
    rows = np.empty((len(steps) + 3, len(root)), np.float32)
    np.multiply(steps, root, out=rows[:-3])
    rows[-3], rows[-2], rows[-1] = slope * (brightness - root * light), prior - root * level, residual
    products = gram(rows)
    ridge = np.diag(SHARE_PRECISION + 1e-5 * np.diag(products)[:-1])
    shares = np.linalg.solve(products[:-1, :-1] + ridge, products[-1, :-1] + ridge @ USUAL_SHARES)
    return shares.astype(np.float32)


@kernel
def _terms(sums: np.ndarray, line: np.ndarray, own: np.ndarray, stiffness: np.ndarray) -> tuple:
    """Without ``own``: each width's step and edge; the line's slope, and its window's means of b and G."""
    zero, count = np.float32(0), own.shape[1]
    steps, fitted = np.empty((2 * len(sums), count), np.float32), np.empty((3, count), np.float32)
    mean = np.zeros(count, np.float32)
    for level in range(len(sums)):
        step, edge, stiff = steps[2 * level], steps[2 * level + 1], stiffness[level]
        for i in range(count):
            weight = max(sums[level, 0, i] - own[0, i], zero)
            pull = sums[level, 1, i] - own[1, i] - weight * mean[i]
            step[i] = move = pull / (weight + stiff)
            edge[i] = move * pull * move / (pull * move + np.float32(EDGE_SCORE))
            mean[i] += move
    for i in range(count):
        weight = max(line[0, i] - own[0, i], zero) + np.float32(0.02) * stiff
        light = (line[2, i] - own[2, i]) / weight
        scatter = max(line[3, i] - own[3, i] - light * light * weight, zero)
        together = line[4, i] - own[4, i] - light * (line[1, i] - own[1, i])
        fitted[0, i] = together / (scatter + np.float32(LEAST_CONTRAST) * weight + stiff)
        fitted[1, i], fitted[2, i] = light, (line[5, i] - own[5, i]) / weight
    return steps, fitted
