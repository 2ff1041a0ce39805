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

from flimfuse.core.kernels import finite_kernel
from flimfuse.processing.sisifus.bounded_window import BoundedWindow
from flimfuse.processing.sisifus.compute import dot, gram, scattered
from flimfuse.processing.sisifus.lattice import Lattice

WIDTHS = (0.0, 4.0, 1.8, 0.95, 0.55)  # in spacings; 0 is the region that the guide's edges bound
NARROW, NOISY = 2, 3  # the last two must know where between nodes a sample lies; three pass on its noise
USUAL_SHARES = np.array([1, 0, 0.7, 0, 0.6, 0, 0.3, 0, 0.1, 0, 0, 0])  # step, edge, …, line, G
SHARE_PRECISION = 6.0  # the shares are expected within 0.4 of the usual
MOST_NODES = 12_000  # a thousand for each share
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
    lattice: Lattice, bounded: BoundedWindow, weight: np.ndarray, centred: np.ndarray
) -> tuple[LocalPrior, LocalPrior]:
    """The prior from all the samples, and at each node from those of the others.

    ``centred`` has the samples' r, brightness b and G, each with a mean of zero.
    """
    own = _own_sums(lattice.nodes, weight, centred, lattice.shape)
    sums, line = np.empty((len(WIDTHS), 2, *lattice.shape), np.float32), np.empty_like(own)
    for level, width in enumerate(WIDTHS):
        for plane, out in zip(own, sums[level], strict=False):
            lattice.window(plane, width, out) if width else bounded(plane, out)
    for plane, out in zip(own, line, strict=True):
        lattice.window(plane, WIDTHS[-1], out)
    detail = _detail_variances(own, sums)

    def summed(terms: np.ndarray) -> LocalPrior:
        offset, slope, variance = _summed(terms, shares, UNRESOLVED * detail[-1]).reshape(3, *lattice.shape)
        return LocalPrior(offset, slope, float(shares[-1]), variance)

    flat = [planes.reshape(*planes.shape[:-2], -1) for planes in (sums, line, own)]
    terms = np.empty((len(USUAL_SHARES) + 2, flat[2].shape[1]), np.float32)
    _terms(*flat, np.float32(1), detail, terms)
    shares = _shares(terms, flat[2]).astype(np.float32)
    others = summed(terms)
    for k, plane in enumerate(lattice.spread(np.stack([weight, weight * centred[0]]))):
        for level in range(-NARROW, 0):
            lattice.window(plane, WIDTHS[level], sums[level, k])
    _terms(*flat, np.float32(0), detail, terms)
    return summed(terms), others


@finite_kernel
def _own_sums(
    nodes: np.ndarray, weight: np.ndarray, centred: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Each node's Σw times 1, r, b, b², b·r and G."""
    own = np.zeros((6, shape[0] * shape[1]), np.float32)
    for i in range(len(nodes)):
        w, r, b, g = weight[i], centred[0, i], centred[1, i], centred[2, i]
        for k, term in enumerate((w, w * r, w * b, w * b * b, w * b * r, w * g)):
            own[k, nodes[i]] += term
    return own.reshape(6, *shape)


@finite_kernel
def _summed(terms: np.ndarray, shares: np.ndarray, unresolved: float) -> np.ndarray:
    """The offset, the slope and the variance."""
    out = np.empty((3, terms.shape[1]), np.float32)
    for i in range(terms.shape[1]):
        out[1, i] = slope = shares[-2] * terms[-4, i]
        out[0, i], out[2, i] = -slope * terms[-3, i] - shares[-1] * terms[-2, i], terms[-1, i] + unresolved
    for k in range(len(shares) - 2):
        for i in range(terms.shape[1]):
            out[0, i] += shares[k] * terms[k, i]
    return out


def _detail_variances(own: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """How much more samples covary with the others in each window than in the one before.

    Products of different samples hold no noise on average, so the stated errors need not be exact. An
    estimate c ± s becomes (c + √(c² + 4s²)) / 2, which is positive, and s where the samples cannot tell.
    """
    products = np.array([[dot(own[k], plane) for plane in (own[k], *sums[:, k])] for k in (0, 1)])
    pairs, products = products[:, 1:] - products[:, :1]
    pairs = pairs.clip(0) + 1
    found = products / pairs
    found[1:] -= found[:-1]
    return (found + np.sqrt(found**2 + 4 / pairs)) / 2


def _shares(terms: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The ridge regression of each node's mean residual on its held-out terms."""
    (nodes,) = np.nonzero(own[0] > 0)
    products = gram(_design(terms, own, nodes[scattered(len(nodes), MOST_NODES)]))
    ridge = np.diag(SHARE_PRECISION + 1e-5 * np.diag(products)[:-1])
    return np.linalg.solve(products[:-1, :-1] + ridge, products[-1, :-1] + ridge @ USUAL_SHARES)


@finite_kernel
def _design(terms: np.ndarray, own: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """A row for each share and one for the residual, at these nodes and times the root of their weight."""
    rows = np.empty((len(terms) - 1, len(nodes)), np.float32)
    for i in range(len(nodes)):
        n = np.uint64(nodes[i])
        root = np.sqrt(own[0, n])
        for k in range(len(terms) - 4):
            rows[k, i] = root * terms[k, n]
        rows[-3, i] = terms[-4, n] * (own[2, n] / root - root * terms[-3, n])
        rows[-2, i], rows[-1, i] = own[5, n] / root - root * terms[-2, n], own[1, n] / root
    return rows


@finite_kernel
def _terms(
    sums: np.ndarray, line: np.ndarray, own: np.ndarray, out: float, detail: np.ndarray, terms: np.ndarray
) -> None:
    """Each width's step and edge, the line's slope, its window's means of b and G, and the variance left.

    ``out`` is 1 to leave each node's ``own`` sums out, and ``detail`` is v for each width.
    """
    zero, count = np.float32(0), own.shape[1]
    mean = np.zeros(count, np.float32)
    slope, light, level, variance = terms[-4], terms[-3], terms[-2], terms[-1]
    variance[:], common = 0, 0.0
    for one in detail:
        common += EASE * COMMON * one / len(detail)
    for k in range(len(sums)):
        step, edge = terms[2 * k], terms[2 * k + 1]
        stiff = np.float32(1 / (EASE * detail[k] + common))
        for i in range(count):
            weight = max(sums[k, 0, i] - out * own[0, i], zero)
            pull = sums[k, 1, i] - out * own[1, i] - weight * mean[i]
            step[i] = move = pull / (weight + stiff)
            edge[i] = move * pull * move / (pull * move + np.float32(EDGE_SCORE))
            mean[i] += move
        prior = np.float32(0.5 / detail[k])
        for i in range(count if k >= len(sums) - NOISY else 0):
            variance[i] += np.float32(LEFT) / (max(sums[k, 0, i] - out * own[0, i], zero) + prior)
    for i in range(count):
        weight = max(line[0, i] - out * own[0, i], zero) + np.float32(0.02) * stiff
        light[i] = middle = (line[2, i] - out * own[2, i]) / weight
        scatter = max(line[3, i] - out * own[3, i] - middle * middle * weight, zero)
        together = line[4, i] - out * own[4, i] - middle * (line[1, i] - out * own[1, i])
        slope[i] = together / (scatter + np.float32(LEAST_CONTRAST) * weight + stiff)
        level[i] = (line[5, i] - out * own[5, i]) / weight
