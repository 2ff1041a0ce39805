"""Moving scattered brightness samples over an image until they agree with it."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from flimfuse.registration.homography import shifted, transform

MAX_POINTS = 30_000
STENCIL = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], np.float32)[:, None]
_FEWEST = 50


@dataclass(frozen=True)
class Match:
    """``matrix`` takes the points to where they fit. ``error_px`` is its rms standard error over them."""

    matrix: np.ndarray
    error_px: float


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A float32 image at (rows, columns, 2) points, bilinearly; NaN outside it."""
    y, x = (points[..., axis].astype(np.float32) for axis in (0, 1))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderValue=(np.nan,))


def usable(values: np.ndarray, points: np.ndarray, most: int = MAX_POINTS) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``most`` of the finite samples, as lists that are spread over the field."""
    index = np.flatnonzero(np.isfinite(values))
    if len(index) > most:
        index = index[(_spread(most) * len(index)).astype(int)]
    return values.take(index).astype(float), points.reshape(-1, 2).take(index, axis=0)


@cache
def _spread(count: int) -> np.ndarray:
    """Rising numbers from 0 to 1. The golden ratio never falls into step with rows or columns."""
    return np.sort(np.arange(count) * 0.6180339887 % 1)


def correlation(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis, with unknown ``others`` taken as average. 0 where either is flat."""
    known = np.isfinite(others)
    others = np.where(known, others, 0)
    others = (
        others - others.sum(axis=-1, keepdims=True) / np.maximum(known.sum(axis=-1, keepdims=True), 1)
    ) * known
    values = (values - values.mean()).astype(others.dtype)
    return np.einsum("...i,i", others, values) / (
        np.sqrt(np.einsum("...i,...i", others, others) * (values @ values)) + 1e-30
    )


def refine(values: np.ndarray, points: np.ndarray, image: np.ndarray, freedoms: int, steps: int) -> Match:
    """Gauss–Newton on a shift (2 freedoms), an affine map (6) or a perspective one (8), from nearby.

    The samples are fitted by the image under a gain and an offset that vary smoothly over the field, with
    a term each for pile-up and for a difference in blur. Weights are Poisson, and Cauchy against hot pixels.
    """
    size = points.std(axis=0).mean() + 1e-9
    to_unit = np.diag([1 / size, 1 / size, 1]) @ shifted(-points.mean(axis=0))
    y, x = transform(to_unit, points).T
    degree = 1 if freedoms == 2 else 3
    shading = np.array([y**i * x**j for i in range(degree + 1) for j in range(degree + 1 - i)])
    patches = np.clip(1.7 * (y + 1.75), 0, 5).astype(int) * 6 + np.clip(1.7 * (x + 1.75), 0, 5).astype(int)
    matrix, error, weights = np.eye(3), np.inf, np.ones(len(values))
    for _ in range(steps):
        moved = transform(matrix, points)
        around = sample(image, moved + STENCIL)
        seen = np.isfinite(around.sum(axis=0))
        around, wanted, smooth = around.compress(seen, axis=1), values[seen], shading.compress(seen, axis=1)
        if len(wanted) < _FEWEST or not np.ptp(around[0]) or not np.ptp(wanted):
            return Match(matrix, np.inf)
        level, down, up, right, left = (around - around[0].mean()) / around[0].std()
        light = np.vstack([smooth * level, smooth, level**2, down + up + right + left - 4 * level])
        coefficients = _influence(light, weights[seen]) @ wanted
        model = coefficients @ light
        variance = np.maximum(model, 0) + 0.1 * np.abs(wanted).mean()
        squares = (wanted - model) ** 2 / variance
        weights[seen] = 1 / (variance * (1 + squares / (16 * np.median(squares) + 1e-12)))
        slope = (coefficients[: len(smooth)] @ smooth + 2 * coefficients[-2] * level) * size / 2
        dy, dx = slope * (down - up), slope * (right - left)
        moves = [dy, dx]
        if freedoms > 2:
            y, x = transform(to_unit, moved[seen]).T
            moves += [dy * y, dy * x, dx * y, dx * x, -y * (dy * y + dx * x), -x * (dy * y + dx * x)]
        pulls = _influence(np.vstack([light, *moves[:freedoms]]), weights[seen])[-freedoms:] * (
            wanted - model
        )
        d = np.append(pulls.sum(axis=1), np.zeros(8 - freedoms))
        update = np.eye(3) + np.array([[d[2], d[3], d[0]], [d[4], d[5], d[1]], [d[6], d[7], 0]])
        matrix = np.linalg.inv(to_unit) @ update @ to_unit @ matrix
        # Where the two detectors disagree they do so over whole patches, so those are the independent votes.
        votes = np.array([np.bincount(patches[seen], pull) for pull in pulls])
        error = size * np.sqrt(max((votes**2).sum(), (pulls**2).sum()))
        if size * np.abs(d).sum() < 0.02:
            break
    return Match(matrix, float(error))


def _influence(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The matrix that takes data to their weighted least-squares fit. ``design`` has a row per unknown."""
    weighted = design * weights
    normal = weighted @ design.T
    return np.linalg.inv(normal + np.diag(1e-9 * normal.diagonal() + 1e-12 * normal[0, 0])) @ weighted
