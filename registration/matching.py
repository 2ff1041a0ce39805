"""Moving scattered brightness samples over an image until they agree with it."""

from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.registration.homography import transform

MAX_POINTS = 30_000
_STENCIL = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], np.float32)[:, None]
_FEWEST = 50


@dataclass(frozen=True)
class Match:
    """``matrix`` takes the points to where they fit. ``error_px`` is its rms standard error over them."""

    matrix: np.ndarray
    error_px: float


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A float32 image at (rows, columns, 2) points, bilinearly; NaN outside it."""
    xy = np.ascontiguousarray(points[..., ::-1], np.float32)
    return cv2.remap(image, xy, None, cv2.INTER_LINEAR, borderValue=(np.nan,))  # type: ignore[call-overload]


def usable(values: np.ndarray, points: np.ndarray, most: int = MAX_POINTS) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``most`` of the finite samples, as lists that are spread over the field."""
    index = np.flatnonzero(np.isfinite(values))
    if len(index) > most:  # the golden ratio never falls into step with rows or columns
        index = index[(np.sort(np.arange(most) * 0.6180339887 % 1) * len(index)).astype(int)]
    return values.ravel()[index].astype(float), points.reshape(-1, 2)[index]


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
    """Gauss–Newton on a shift (2 freedoms), an affine map (6) or a perspective one (8), from a pixel or two away.

    The samples are fitted by a quadratic in the image's value, which allows for gain, offset and pile-up.
    Weights are Poisson, and Cauchy against hot pixels.
    """
    size = points.std(axis=0).mean() + 1e-9
    to_unit = np.vstack([np.column_stack([np.eye(2), -points.mean(axis=0)]) / size, [0, 0, 1]])
    matrix, error, weights = np.eye(3), np.inf, np.ones(len(values))
    for _ in range(steps):
        moved = transform(matrix, points)
        around = sample(image, moved + _STENCIL)
        seen = np.isfinite(around.sum(axis=0))
        if seen.sum() < _FEWEST or not np.ptp(around[0, seen]) or not np.ptp(values[seen]):
            return Match(matrix, np.inf)
        level, down, up, right, left = (around[:, seen] - around[0, seen].mean()) / around[0, seen].std()
        curve, wanted = np.stack([np.ones_like(level), level, level**2]).astype(float), values[seen]
        coefficients = _solve(curve, wanted, weights[seen])[0]
        model = coefficients @ curve
        variance = np.maximum(model, 0) + 0.1 * np.abs(wanted).mean()
        squares = (wanted - model) ** 2 / variance
        weights[seen] = 1 / (variance * (1 + squares / (16 * np.median(squares) + 1e-12)))
        slope = (coefficients[1] + 2 * coefficients[2] * level) * size / 2
        dy, dx, (y, x) = slope * (down - up), slope * (right - left), transform(to_unit, moved[seen]).T
        moves = [dy, dx]
        if freedoms > 2:
            moves += [dy * y, dy * x, dx * y, dx * x, -y * (dy * y + dx * x), -x * (dy * y + dx * x)]
        step, covariance = _solve(np.vstack([curve, *moves[:freedoms]]), wanted - model, weights[seen])
        d = np.append(step[3:], np.zeros(8 - freedoms))
        update = np.eye(3) + np.array([[d[2], d[3], d[0]], [d[4], d[5], d[1]], [d[6], d[7], 0]])
        matrix = np.linalg.inv(to_unit) @ update @ to_unit @ matrix
        error = size * np.sqrt(np.trace(covariance[3:, 3:]))
        if size * np.abs(d).sum() < 0.02:
            break
    return Match(matrix, float(error))


def _solve(design: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted least squares for one row of ``design`` per unknown, and the covariance of the answer."""
    weighted = design * weights
    normal = weighted @ design.T
    inverse = np.linalg.inv(normal + np.diag(1e-9 * normal.diagonal() + 1e-12 * normal[0, 0]))
    solution = inverse @ (weighted @ wanted)
    return solution, inverse * np.mean(weights * (wanted - solution @ design) ** 2)
