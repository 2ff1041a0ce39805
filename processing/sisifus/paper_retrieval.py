"""The paper's retrieval: the samples and both priors, joined under total variation by ADMM."""

import cv2
import numpy as np

from flimfuse.core.progress import Progress, silent
from flimfuse.processing.sisifus.compute import dot

LOCAL_WEIGHT, VARIATION_WEIGHT, PENALTY = 0.1, 0.001, 2.0
ADMM_STEPS, GRADIENT_STEPS = 20, 40


def retrieve(
    start: np.ndarray,
    pixels: np.ndarray,
    values: np.ndarray,
    local_prior: np.ndarray,
    global_prior: np.ndarray,
    global_weight: float,
    progress: Progress = silent,
) -> np.ndarray:
    """Twenty ADMM steps from ``start`` on ½|Ax − y|² + ½·0.1·|x − L|² + ½·w·|M(x − G)|² + 0.001·|Dx|₁, x ≥ 0.

    A picks ``pixels``, y is ``values``, D takes periodic forward differences, and M leaves out the pixels
    where G is NaN. Lifetimes are in nanoseconds. Stopping short of the minimum is part of the recipe.
    """
    known = np.isfinite(global_prior)
    weight = LOCAL_WEIGHT + global_weight * known
    target = LOCAL_WEIGHT * np.maximum(local_prior, 0) + global_weight * np.fmax(global_prior, 0.0)
    np.add.at(weight, tuple(pixels.T), 1.0)
    np.add.at(target, tuple(pixels.T), values)
    x = np.array(start, np.float64, order="C")
    split, dual = np.zeros((2, 2, *x.shape))
    for step in range(ADMM_STEPS):
        pull = sum(np.roll(gap, 1, axis) - gap for axis, gap in enumerate(split - dual))
        _conjugate_gradients(weight, target + PENALTY * pull, x)
        np.maximum(x, 0, out=x)
        moved = dual + [np.roll(x, -1, axis) - x for axis in (0, 1)]
        dual = moved.clip(-VARIATION_WEIGHT / PENALTY, VARIATION_WEIGHT / PENALTY)
        split = moved - dual
        progress("Retrieval", (step + 1) / ADMM_STEPS)
    return x


def _conjugate_gradients(weight: np.ndarray, target: np.ndarray, x: np.ndarray) -> None:
    """Improve ``x``, in place, as the solution of (weight + ρ·DᵀD) x = target."""

    def apply(image: np.ndarray) -> np.ndarray:
        wrapped = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_WRAP)
        return weight * image + cv2.Laplacian(wrapped, -1, scale=-PENALTY)[1:-1, 1:-1]

    residual = target - apply(x)
    direction, size = residual.copy(), dot(residual, residual)
    for _ in range(GRADIENT_STEPS):
        if size < 1e-60:
            break
        applied = apply(direction)
        length = size / dot(direction, applied)
        x += length * direction
        residual -= length * applied
        before, size = size, dot(residual, residual)
        direction = residual + size / before * direction
