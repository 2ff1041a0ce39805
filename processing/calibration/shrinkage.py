"""Noisy per-pixel measurements, pulled towards what the rest of the sensor predicts for them."""

import numpy as np


def shrunk(values: np.ndarray, variances: np.ndarray, covariate: np.ndarray) -> np.ndarray:
    """The empirical-Bayes estimate of a (y, x) map, where an infinite variance marks a pixel not measured.

    The map is taken as a mean, plus a slope on ``covariate``, plus an effect of each row, column and pixel.
    Each effect is kept in the proportion of its scatter that noise does not explain, so a short calibration
    adds little noise and a long one keeps every detail.
    """
    known = np.isfinite(variances)
    weights = 1 / (variances + np.median(variances[known]))
    left = np.where(known, values, 0.0)
    noise = weights**2 * np.where(known, variances, 0)
    estimate = np.full(values.shape, np.sum(weights * left) / weights.sum())
    centred = covariate - np.sum(weights * covariate) / weights.sum()
    for pattern, axes in ((centred, (0, 1)), (1.0, (1,)), (1.0, (0,)), (1.0, ())):
        total = np.sum(weights * pattern**2, axis=axes, keepdims=True)
        measured = total > 0
        if not measured.any():
            continue
        total[~measured] = 1
        effect = np.sum(weights * pattern * (left - estimate), axis=axes, keepdims=True) / total
        error = np.sum(noise * pattern**2, axis=axes, keepdims=True) / total**2
        scatter = max(0.0, np.average((effect**2 - error)[measured], weights=total[measured] ** 2))
        estimate += pattern * effect * scatter / (scatter + error + 1e-30)
    return estimate
