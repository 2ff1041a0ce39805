"""What one pair of slices says about the boundary, in a few kilobytes."""

from dataclasses import dataclass

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.bigfuse import FuseOptions, Side
from flimfuse.processing.bigfuse.clarity import compare, halved, resized
from flimfuse.processing.bigfuse.curve import Curve, find_curve, no_curve
from flimfuse.processing.bigfuse.lighting import SIDES, reversed_views, support, upright
from flimfuse.processing.bigfuse.specimen import extent, foregrounds

GRID_SIDE = 512
"""The boundary and the specimen are found on a grid of at most this many cells each way."""


@dataclass(frozen=True, eq=False)
class SliceSurvey:
    """For each side that the light may come from, the curve, and the specimen's extent in shares of the path.

    ``support`` says how well each of ``SIDES`` explains the slice. Unless the side is given, only the top
    and its best rival get a curve that counts.
    """

    curves: dict[Side, Curve]
    extents: dict[Side, np.ndarray]
    support: np.ndarray


def survey(first: np.ndarray, second: np.ndarray, options: FuseOptions) -> SliceSurvey:
    a, b = _on_one_scale(first, second)
    grid = tuple(min(length, GRID_SIDE) for length in a.shape)
    (votes, proof, agreement), (a, b) = compare(a, b, grid), (resized(a, grid), resized(b, grid))
    found, difference = foregrounds(a, b), a - b
    curves, extents, supports = {}, {}, support(proof, agreement)
    unlikely = {SIDES[n + 1] for n in np.argsort(supports[1:])[:-1]} - {options.lit_from}
    for side in SIDES if options.lit_from == "auto" else (options.lit_from,):
        order = -1 if reversed_views(side) else 1
        rows = extent(*(upright(mask, side) for mask in found[::order]))
        turned, apart = (np.multiply(upright(one, side), order, order="C") for one in (votes, difference))
        wanted = side not in unlikely
        curves[side] = (
            find_curve(turned, apart, rows, options.smoothness) if wanted else no_curve(len(rows.T))
        )
        extents[side] = rows / np.float32(len(turned))
    return SliceSurvey(curves, extents, supports)


def _on_one_scale(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """Both views from 0 to 1, as float32, and halved if they are large."""
    views = [np.asarray(view, np.result_type(view, np.float32), order="C") for view in (first, second)]
    if first.size > GRID_SIDE**2:
        views = [halved(view) for view in views]
    limits = np.array([(view.min(), view.max()) for view in views], float)
    for name, finite in zip(("first", "second"), np.isfinite(limits).all(axis=1), strict=True):
        if not finite:
            raise FlimfuseError(f"The {name} view holds NaN or infinite values. Fill or crop them first.")
    low, span = float(limits.min()), float(np.ptp(limits))
    return [((view - low) / (span or 1)).astype(np.float32, copy=False) for view in views]
