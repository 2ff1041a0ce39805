"""A whole image from overlapping tiles, each solved on its own and blended into its neighbours."""

from collections.abc import Callable

import numpy as np

from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import each_on_one_thread
from flimfuse.processing.sisifus.description import Window
from flimfuse.processing.sisifus.kriging import Kriging
from flimfuse.processing.sisifus.samples import Samples


def solve_in_tiles(
    kriging: Kriging, describe: Callable[[Window], np.ndarray], samples: Samples, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior (mean, variance) at every pixel, and ``Kriging.predict``'s figures for each sample.

    ``describe`` gives a window's pixels as rows. A sample takes its figures from the tile in which it
    is the most central, and they are NaN if it is in none.
    """
    shape, spacing = samples.geometry.shape, samples.geometry.spacing
    side = round(min(7 * spacing, 160))
    rows, columns = (_ramps(length, side, max(side // 16, 1)) for length in shape)
    posterior = np.zeros((2, *shape), np.float32)
    left_out, rank = np.full((2, len(samples)), np.nan, np.float32), np.full(len(samples), np.inf)
    for done, (row, down) in enumerate(rows, 1):
        solved = each_on_one_thread(
            lambda window: kriging.predict(describe(window)), [(row, column) for column, _ in columns]
        )
        for (column, across), (found, near, figures) in zip(columns, solved, strict=True):
            posterior[:, row, column] += found.reshape(2, len(down), len(across)) * np.outer(down, across)
            (better,) = np.nonzero(np.arange(len(near)) < rank[near])
            left_out[:, near[better]], rank[near[better]] = figures[:, better], better
        progress("Retrieval", done / len(rows))
    return posterior, left_out


def _ramps(length: int, side: int, margin: int) -> list[tuple[slice, np.ndarray]]:
    """Overlapping spans along one axis, each with weights that make the whole sum to one."""
    edges = np.linspace(0, length, -(-length // side) + 1).round().astype(int)
    total, pieces = np.zeros(length), []
    for start, stop in zip(edges[:-1] - margin, edges[1:] + margin, strict=True):
        span = slice(max(start, 0), min(stop, length))
        at = np.arange(span.start, span.stop) + 0.5
        ramp = np.minimum(np.minimum(at - start, stop - at), 2 * margin)
        total[span] += ramp
        pieces.append((span, ramp))
    return [(span, (ramp / total[span]).astype(np.float32)) for span, ramp in pieces]
