"""The one pass of ``live`` over the full-resolution image."""

import numpy as np

from flimfuse.processing.sisifus.compute import in_parallel, kernel, spans
from flimfuse.processing.sisifus.guide import FEATURES, Guide, row_features
from flimfuse.processing.sisifus.shallow_prior import unit


def render(
    guide: Guide,
    hidden: np.ndarray,
    output: np.ndarray,
    nodes: np.ndarray,
    cell: int,
    limits: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray]:
    """The lifetime G + offset + slope·brightness, kept within ``limits``, and its standard error.

    ``nodes`` holds the offset, slope and error every ``cell`` pixels.
    """
    lifetime, std = (np.empty(guide.brightness.shape, np.float32) for _ in range(2))
    low, high = np.float32(limits)
    nodes = nodes.astype(np.float32, copy=False)

    def strip(rows: slice) -> None:
        _render(guide.blurs, hidden, output, nodes, cell, low, high, rows.start, rows.stop, lifetime, std)

    in_parallel(strip, spans(len(lifetime), 128))
    return lifetime, std


@kernel
def _render(
    blurs: np.ndarray,
    hidden: np.ndarray,
    output: np.ndarray,
    nodes: np.ndarray,
    cell: int,
    low: float,
    high: float,
    start: int,
    stop: int,
    lifetime: np.ndarray,
    std: np.ndarray,
) -> None:
    width = lifetime.shape[1]
    f, value = np.empty((FEATURES, width), np.float32), np.empty(width, np.float32)
    above, below = np.empty((3, width), np.float32), np.empty((3, width), np.float32)
    _widen(nodes, start // cell, cell, below)
    for y in range(start, stop):
        if y == start or y % cell == 0:
            above, below = below, above
            _widen(nodes, y // cell + 1, cell, below)
        t = np.float32(y % cell / cell)
        s = np.float32(1) - t
        row_features(blurs, y, f)
        for x in range(width):
            value[x] = s * (above[0, x] + above[1, x] * f[0, x]) + t * (below[0, x] + below[1, x] * f[0, x])
        for u in range(len(output)):
            for x in range(width):
                value[x] += output[u] * unit(hidden, u, f, x)
        for x in range(width):
            lifetime[y, x] = min(max(value[x], low), high)
            std[y, x] = s * above[2, x] + t * below[2, x]


@kernel
def _widen(nodes: np.ndarray, row: int, cell: int, out: np.ndarray) -> None:
    """One row of nodes, interpolated to every pixel along it."""
    for phase in range(cell):
        t = np.float32(phase / cell)
        for p in range(len(nodes)):
            for n in range((out.shape[1] - phase + cell - 1) // cell):
                out[p, n * cell + phase] = nodes[p, row, n] + t * (nodes[p, row, n + 1] - nodes[p, row, n])
