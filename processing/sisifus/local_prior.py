"""The local prior of ``live``: what nearby samples say that the global prior G does not.

From the widest window in, the weighted mean of the residual r = y − G corrects the estimate m so far:

    step = Σ w·(r − m) / (Σ w + 1/v)

where v is the variance of the detail at that width. The terms of the retrieval are these steps, the parts of
them that stand out of the noise (edges), a line of r against brightness, and G less its local mean.
They are summed in the shares that best predict each node from the others: taking a node's own sums out of the
windows gives the terms exactly as they would have been without its samples.
"""

from typing import NamedTuple

import numpy as np

from flimfuse.processing.sisifus.compute import dot, gram, kernel
from flimfuse.processing.sisifus.lattice import Lattice
from flimfuse.processing.sisifus.regions import Regions

WIDTHS = (4.0, 2.0, None, 1.0, 0.55)  # in spacings; None is the region that the guide's edges bound
STEPS = 2 * len(WIDTHS)  # a step and an edge for each; the line and G follow
USUAL_SHARES = np.array([1, 0, 0.7, 0, 0.6, 0, 0.3, 0, 0.1, 0, 0, 0])
SHARE_PRECISION = 6.0  # the shares are expected within 0.4 of the usual
EDGE_SCORE = 5.0  # the squared score at which half of a step counts as an edge
LEAST_CONTRAST = 0.05  # added to a window's variance of brightness, so that the camera's noise sets no slope
EASE = 4.0  # v is overstated by this much, since the shares shrink each step again
P = dict(first=3, inherit=0.5, sd=2.0, pv=0.3, fine=0.3, tot=0.02, v0=1.0)  # noqa: C408


class LocalPrior(NamedTuple):
    """r ≈ offset + slope·brightness + gain·G, with its ``variance``. All but the gain are planes of nodes."""

    offset: np.ndarray
    slope: np.ndarray
    gain: float
    variance: np.ndarray


def local_prior(
    lattice: Lattice,
    regions: Regions,
    weight: np.ndarray,
    residual: np.ndarray,
    brightness: np.ndarray,
    prior: np.ndarray,
) -> tuple[LocalPrior, LocalPrior]:
    """The prior from all the samples, and at each node from those of the others.

    ``residual``, ``brightness`` and ``prior`` should each have a mean near zero.
    """
    lit = weight * brightness
    rows = np.stack([weight, weight * residual, lit, lit * brightness, lit * residual, weight * prior])
    own = np.stack([lattice.sums(row) for row in rows])
    sums = np.empty((STEPS + len(rows) - 2, *lattice.shape), np.float32)

    def fill(planes: np.ndarray, first: int) -> None:
        for level, width in list(enumerate(WIDTHS))[first:]:
            for plane, out in zip(
                planes[: None if width == WIDTHS[-1] else 2], sums[2 * level :], strict=False
            ):
                out[:] = lattice.window(plane, width, out) if width else regions.window(plane)

    fill(own, 0)
    detail = _detail_variances(own, sums)
    stiffness = (1 / (EASE * np.append(detail, detail.mean()))).astype(np.float32)
    flat, own = sums.reshape(len(sums), -1), own.reshape(len(own), -1)
    held_out = _terms(flat, own, 1.0, stiffness)
    products = gram(_weighted_terms(held_out, own))
    normal = products[:-1, :-1]
    ridge = np.diag(SHARE_PRECISION + 1e-5 * np.diag(normal))
    shares = np.linalg.solve(normal + ridge, products[-1, :-1] + ridge @ USUAL_SHARES).astype(np.float32)

    def summed(terms: np.ndarray) -> LocalPrior:
        slope, light, level, variance = terms[STEPS:]
        slope = shares[-2] * slope
        offset = np.einsum("t,ti", shares[:STEPS], terms[:STEPS]) - slope * light - shares[-1] * level
        variance = P["pv"] * variance + float(P["fine"] * detail[-1] + P["tot"] * detail.sum())
        offset, slope, variance = (plane.reshape(lattice.shape) for plane in (offset, slope, variance))
        return LocalPrior(offset, slope, float(shares[-1]), variance)

    others = summed(held_out)
    fill(lattice.spread(rows), P["first"])  # narrow windows must know where between the nodes a sample lies
    return summed(_terms(flat, own, 0.0, stiffness)), others


def _detail_variances(own: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """How much more samples covary with the others in each window than in the one before, kept positive.

    Products of different samples hold no noise on average, so the stated errors need not be exact.
    """
    pairs, products = (
        np.array([dot(own[k], plane) for plane in sums[k:STEPS:2]]) - dot(own[k], own[k]) for k in (0, 1)
    )
    pairs = pairs.clip(0) + 1
    found = np.diff(products / pairs, prepend=0)
    detail = (found + np.sqrt(found**2 + P["sd"] ** 2 / pairs)) / 2
    return detail + P["inherit"] * detail.mean()


@kernel
def _terms(sums: np.ndarray, own: np.ndarray, left_out: float, stiffness: np.ndarray) -> np.ndarray:
    """Steps and edges; then the line's slope, the window's means of brightness and G, and Σ 1/(Σ w + 1/v).

    ``stiffness`` is 1/v for each width and then for the line. ``left_out`` is 1 to omit the ``own`` sums.
    """
    terms, zero, out = np.empty((STEPS + 4, own.shape[1]), np.float32), np.float32(0), np.float32(left_out)
    mean, variance = np.zeros(own.shape[1], np.float32), terms[-1]
    variance[:] = 0
    for row in range(0, STEPS, 2):
        weights, totals, step, edge = sums[row], sums[row + 1], terms[row], terms[row + 1]
        stiff = stiffness[row // 2]
        for i in range(len(mean)):
            weight = max(weights[i] - out * own[0, i], zero)
            pull = totals[i] - out * own[1, i] - weight * mean[i]
            step[i] = pull / (weight + stiff)
            edge[i] = step[i] * pull * step[i] / (pull * step[i] + np.float32(EDGE_SCORE))
        for i in range(len(mean)):
            mean[i] += step[i]
            variance[i] += np.float32(1) / (max(weights[i] - out * own[0, i], zero) + stiff)
    line, slope, light, level, stiff = (
        sums[STEPS - 2 :],
        terms[STEPS],
        terms[STEPS + 1],
        terms[STEPS + 2],
        stiffness[-1],
    )
    for i in range(len(mean)):
        mean[i] = max(line[0, i] - out * own[0, i], zero) + np.float32(0.02) * stiff
        light[i] = (line[2, i] - out * own[2, i]) / mean[i]
    for i in range(len(mean)):
        level[i] = (line[5, i] - out * own[5, i]) / mean[i]
    for i in range(len(mean)):
        scatter = max(line[3, i] - out * own[3, i] - light[i] * light[i] * mean[i], zero)
        together = line[4, i] - out * own[4, i] - light[i] * (line[1, i] - out * own[1, i])
        slope[i] = together / (scatter + np.float32(LEAST_CONTRAST) * mean[i] + stiff)
    return terms


def _weighted_terms(terms: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Each term at the mean of each node's samples, and last their mean residual, all times √w."""
    root = np.sqrt(own[0])
    rows, inverse = terms[:-1] * root, 1 / (root + 1e-20)
    rows[-3] = terms[STEPS] * (own[2] * inverse - rows[-2])
    rows[-2] = own[5] * inverse - rows[-1]
    rows[-1] = own[1] * inverse
    return rows
