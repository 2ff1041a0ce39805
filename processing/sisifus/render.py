"""The one pass of ``live`` over the full-resolution image, a row at a time."""

import numpy as np

from flimfuse.core.parallel import in_parallel, spans
from flimfuse.processing.sisifus.compute import kernel
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.shallow_prior import tangent

STRIP = 192  # rows that a thread takes at a time


def render(
    brightness: np.ndarray,
    coarse: np.ndarray,
    layers: tuple[np.ndarray, np.ndarray],
    nodes: np.ndarray,
    detail: np.ndarray,
    cells: tuple[int, int],
    samples: Samples,
) -> np.ndarray:
    """The lifetime G + offset + slope·brightness, kept within ``limits``, and its error: (2, y, x).

    G is exact at every second pixel, where the ``coarse`` features lie, and between them follows its tangents
    in brightness. ``nodes`` holds the offset, slope and error every ``cell`` pixels, in standard ``units``.
    """
    out, numbers = (
        np.empty((2, *brightness.shape), np.float32),
        np.array([*samples.units, *samples.limits], np.float32),
    )

    def strip(rows: slice) -> None:
        _render(brightness, coarse, *layers, nodes, detail, cells, numbers, rows.start, rows.stop, out)

    in_parallel(strip, spans(len(brightness), STRIP))
    return out


@kernel
def _render(
    brightness: np.ndarray,
    coarse: np.ndarray,
    hidden: np.ndarray,
    output: np.ndarray,
    nodes: np.ndarray,
    detail: np.ndarray,
    cells: tuple[int, int],
    numbers: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    (height, width), (cell, fine), (origin, scale, low, high) = brightness.shape, cells, numbers
    features = np.empty((1 + len(coarse), coarse.shape[2]), np.float32)
    lines = np.empty((2, 1, coarse.shape[2]), np.float32)
    priors, locals_ = np.empty((2, 2, width), np.float32), np.empty((2, 3, width), np.float32)
    details = np.empty((2, 1, width), np.float32)
    for y in range(start, stop):
        for row in _new_rows(y, 2, y == start):
            _features(brightness[min(2 * row, height - 1)], coarse, row, features)
            tangent(hidden, output, features, lines[0, 0], lines[1, 0])
            _widen(lines, 0, 2, priors[row % 2])
        for row in _new_rows(y, cell, y == start):
            _widen(nodes, row, cell, locals_[row % 2])
        for row in _new_rows(y, fine, y == start):
            _widen(detail, row, fine, details[row % 2])
        d, d_next, u = details[y // fine % 2, 0], details[1 - y // fine % 2, 0], np.float32(y % fine / fine)
        g, g_next, s = priors[y // 2 % 2], priors[1 - y // 2 % 2], np.float32(y % 2 / 2)
        n, n_next, t = locals_[y // cell % 2], locals_[1 - y // cell % 2], np.float32(y % cell / cell)
        light, value, error = brightness[y], out[0, y], out[1, y]
        for x in range(width):
            offset = g[0, x] + s * (g_next[0, x] - g[0, x]) + n[0, x] + t * (n_next[0, x] - n[0, x])
            offset += d[x] + u * (d_next[x] - d[x])
            slope = g[1, x] + s * (g_next[1, x] - g[1, x]) + n[1, x] + t * (n_next[1, x] - n[1, x])
            value[x] = min(max(origin + scale * (offset + slope * light[x]), low), high)
        for x in range(width):
            error[x] = scale * (n[2, x] + t * (n_next[2, x] - n[2, x]))


@kernel
def _new_rows(y: int, cell: int, first: bool) -> range:
    """Those of the two rows of nodes around pixel row ``y`` that the row before did not have."""
    return range(y // cell + (0 if first else 1 if y % cell == 0 else 2), y // cell + 2)


@kernel
def _features(light: np.ndarray, coarse: np.ndarray, row: int, out: np.ndarray) -> None:
    """The brightness and the shapes along one row of the coarse grid."""
    for x in range(out.shape[1] - 1):
        out[0, x] = light[2 * x]
    out[0, -1] = light[-1]
    for p in range(len(coarse)):
        shapes, copy = coarse[p, row], out[p + 1]
        for x in range(len(copy)):
            copy[x] = shapes[x]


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
