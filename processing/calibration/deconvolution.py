"""The instrument response behind a dye's decay, and the time in which all pixels count."""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize_scalar, nnls

from flimfuse.core.decay import Response, arrival_cdf
from flimfuse.processing.calibration.clocks import Clocks


def response_behind(
    counts: np.ndarray,
    cover: np.ndarray,
    edges_ns: np.ndarray,
    trusted: np.ndarray,
    clocks: Clocks,
    period_ns: float,
    known_ns: float | None = None,
) -> tuple[Response, float, np.ndarray]:
    """The response, the dye's lifetime unless it is known, and the counts that the two predict in every bin.

    The response is a non-negative sum of boxes, which widen along its tail so that noise does not pass for
    detail. It is fitted to the ``trusted`` bins together with a flat background, for each lifetime tried.
    """
    step = max(edges_ns[1] - edges_ns[0], clocks.sigma_ns / 3)
    spread = clocks.sigma_ns / step
    reach = min(max(14 * spread, 8), max(5 * spread, 0.2 * period_ns / step))
    knots = [-math.ceil(5 * spread) - 1]
    while knots[-1] < reach:
        knots.append(knots[-1] + max(1, int((knots[-1] - spread) / 3)))
    starts, sizes = clocks.centre_ns + step * np.array(knots[:-1]), np.diff(knots)
    weights = trusted / np.sqrt(counts + 1 + 1e-6 * counts**2)

    def solve(lifetime_ns: float) -> tuple[float, np.ndarray, np.ndarray]:
        boxes = [Response(np.ones(1), step * size, start) for start, size in zip(starts, sizes, strict=True)]
        shapes = [np.diff(arrival_cdf(lifetime_ns, edges_ns, box, period_ns)[0]) for box in boxes]
        design = np.array([*shapes, np.diff(edges_ns) / period_ns]) * cover
        amounts, misfit = nnls((design * weights).T, counts * weights, maxiter=50 * len(design))
        return misfit, amounts[:-1], amounts @ design

    bounds = clocks.lifetime_ns * np.array([0.85, 1.1])
    lifetime = (
        known_ns
        or minimize_scalar(lambda tau: solve(tau)[0], bounds=bounds, options={"xatol": 2e-4 * bounds[0]}).x
    )
    _, amounts, predicted = solve(lifetime)
    return Response(np.repeat(amounts / sizes, sizes) / amounts.sum(), step, starts[0]), lifetime, predicted


def counting_window(counts: np.ndarray, predicted: np.ndarray, trusted: np.ndarray) -> tuple[int, int]:
    """The start and stop of the ``trusted`` bins, widened while the counts bear out the prediction."""
    reach = max(3, len(counts) // 64)
    seen, expected = (reach * uniform_filter1d(values, reach) for values in (counts, predicted))
    fails = np.flatnonzero(
        ~trusted & ((expected < 25) | (seen < 0.92 * expected - 2 * np.sqrt(np.abs(expected))))
    )
    first, last = np.flatnonzero(trusted)[[0, -1]]
    return int(fails[fails < first].max(initial=-1) + 1), int(fails[fails > last].min(initial=len(counts)))
