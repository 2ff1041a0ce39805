"""The whole picture: the field is solved for every shift of its lattice, and the results are averaged."""

import math
from itertools import product

import numpy as np

from flimfuse.core.parallel import in_parallel, spans
from flimfuse.core.progress import Progress
from flimfuse.processing.example_based.field import find_candidates, solve
from flimfuse.processing.example_based.library import Library

_TILE = 64
_MARGIN = 3  # nodes beyond a tile that paste into it, or send it messages


def assemble(
    image: np.ndarray, variance: np.ndarray, library: Library, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The sharp picture of an image without background, and its standard deviation.

    That is the root of the variance between shifts plus the mean variance between a node's candidates.
    """
    border, factor = _MARGIN + library.window.reach, library.factor
    # Near an edge a patch also holds the mirror image of its own noise, which adds up instead of cancelling.
    places = map(np.arange, image.shape)
    down, across = (1 + (np.minimum(at, at[::-1]) < library.window.reach) for at in places)
    variance = variance * np.outer(down, across).astype(np.float32)
    padded = np.pad([image, variance], [(0, 0), (border, border), (border, border)], "symmetric")
    moments = np.empty((2, len(image) * factor, image.shape[1] * factor), np.float32)

    def fill(tile: tuple[slice, ...]) -> None:
        rows, columns = (slice(span.start, span.stop + 2 * border) for span in tile)
        fine_rows, fine_columns = (slice(span.start * factor, span.stop * factor) for span in tile)
        moments[:, fine_rows, fine_columns] = _tile(np.ascontiguousarray(padded[:, rows, columns]), library)

    tiles = product(*(spans(side, math.ceil(side / math.ceil(side / _TILE))) for side in image.shape))
    in_parallel(fill, tiles, lambda done: progress("Assembling patches", done))
    mean, square = moments
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


def _tile(padded: np.ndarray, library: Library) -> np.ndarray:
    """The mean and the mean square over shifts, inside the border of (image, variance)."""
    reach, factor, stride = library.reach, library.factor, 2 * library.reach
    height, width = (side - 2 * library.window.reach for side in padded.shape[1:])
    nodes, found = find_candidates(padded[0], padded[1], library)
    rows, columns = np.divmod(found, width)
    taper = np.sin(np.pi * (np.arange(library.side, dtype=np.float32) + 0.5) / library.side)
    taper = taper.reshape(-1, factor)
    taper /= taper.sum(axis=0)
    taper = np.multiply.outer(taper, taper)
    sums = np.zeros((height + stride, width + stride, 2, factor, factor), np.float32)
    for down, across in product(range(stride), repeat=2):
        (chosen,) = np.nonzero((rows % stride == down) & (columns % stride == across))
        y, x = rows[chosen], columns[chosen]
        lattice = np.full((height // stride + 1, width // stride + 1), -1)
        lattice[y // stride, x // stride] = np.arange(len(chosen))
        patch, spread = solve(nodes[chosen], lattice, library)
        parts = np.stack([patch, patch**2 + spread], axis=1).reshape(-1, 2, *taper.shape) * taper
        for i, j in product(range(stride + 1), repeat=2):
            sums[y + i, x + j] += parts[:, :, i, :, j]
    inner = sums[_MARGIN + reach : -_MARGIN - reach, _MARGIN + reach : -_MARGIN - reach]
    return inner.transpose(2, 0, 3, 1, 4).reshape(2, len(inner) * factor, -1)
