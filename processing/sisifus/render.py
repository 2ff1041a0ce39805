"""The one pass of ``live`` over the full-resolution image."""

import numpy as np

from flimfuse.processing.parallel import in_parallel, spans
from flimfuse.processing.sisifus.compute import kernel
from flimfuse.processing.sisifus.shallow_prior import FEATURES, unit


def render(
    brightness: np.ndarray,
    coarse: np.ndarray,
    hidden: np.ndarray,
    output: np.ndarray,
    nodes: np.ndarray,
    cell: int,
    limits: tuple[float, float],
) -> np.ndarray:
    """The lifetime G + offset + slope·brightness, kept within ``limits``, and its error: (2, y, x).

    G is the shallow prior (``hidden``, ``output``) of the brightness and the ``coarse`` features.
    ``nodes`` holds the offset, slope and error every ``cell`` pixels.
    """
    out = np.empty((2, *brightness.shape), np.float32)
    low, high = np.array(limits, np.float32)
    nodes, output = nodes.astype(np.float32, copy=False), output.astype(np.float32)

    def strip(rows: slice) -> None:
        _render(brightness, coarse, hidden, output, nodes, cell, low, high, rows.start, rows.stop, out)

    in_parallel(strip, spans(len(brightness), 96))
    return out


@kernel
def _render(
    brightness: np.ndarray,
    coarse: np.ndarray,
    hidden: np.ndarray,
    output: np.ndarray,
    nodes: np.ndarray,
    cell: int,
    low: float,
    high: float,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    width = brightness.shape[1]
    f, local = np.empty((FEATURES, width), np.float32), np.empty((3, width), np.float32)
    coarse_rows = np.empty((2, len(coarse), width), np.float32)
    node_rows = np.empty((2, len(nodes), width), np.float32)
    value = np.empty(width, np.float32)
    for y in range(start, stop):
        _row(coarse, 2, y, y == start, coarse_rows, f[1:])
        _row(nodes, cell, y, y == start, node_rows, local)
        for x in range(width):
            f[0, x] = brightness[y, x]
            value[x] = local[0, x] + local[1, x] * brightness[y, x]
        for u in range(0, len(output), 2):
            for x in range(width):
                value[x] += output[u] * unit(hidden, u, f, x) + output[u + 1] * unit(hidden, u + 1, f, x)
        for x in range(width):
            out[0, y, x] = min(max(value[x], low), high)
        for x in range(width):
            out[1, y, x] = local[2, x]


@kernel
def _row(nodes: np.ndarray, cell: int, y: int, first: bool, kept: np.ndarray, out: np.ndarray) -> None:
    """Pixel row ``y`` of each plane of ``nodes``. ``kept`` carries the two rows of nodes around it."""
    row = y // cell
    above, below = kept[row % 2], kept[(row + 1) % 2]
    if first:
        _widen(nodes, row, cell, above)
    if first or y % cell == 0:
        _widen(nodes, row + 1, cell, below)
    t = np.float32(y % cell / cell)
    for p in range(len(out)):
        for x in range(out.shape[1]):
            out[p, x] = above[p, x] + t * (below[p, x] - above[p, x])


@kernel
def _widen(nodes: np.ndarray, row: int, cell: int, out: np.ndarray) -> None:
    """One row of nodes, interpolated to every pixel along it."""
    for p in range(len(nodes)):
        line, wide = nodes[p, row], out[p]
        paired = len(wide) // 2 if cell == 2 else 0
        for n in range(paired):  # a constant stride lets the commonest case use vector instructions
            wide[2 * n] = line[n]
            wide[2 * n + 1] = np.float32(0.5) * (line[n] + line[n + 1])
        for phase in range(cell):
            t, every = np.float32(phase / cell), wide[2 * paired + phase :: cell]
            rest = line[paired:]
            for n in range(len(every)):
                every[n] = rest[n] + t * (rest[n + 1] - rest[n])
