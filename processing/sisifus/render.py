"""The one pass of ``live`` over the full-resolution image, a row at a time."""

import numpy as np

from flimfuse.core.kernels import finite_kernel, inlined
from flimfuse.core.parallel import in_parallel, spans
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.shallow_prior import tangent

STRIP = 192  # rows that a thread takes at a time


def render(light: np.ndarray, planes: tuple, cells: tuple, units: np.ndarray, samples: Samples) -> np.ndarray:
    """The lifetime G + offset + slope·light + detail, within the samples' range, and its error: (2, y, x).

    ``planes`` holds G's features at every second pixel, where G is exact; between them it follows its
    tangents in brightness. Then come (offset, slope, error) and (detail,), on nodes ``cells`` pixels apart.
    """
    out, scaling = np.empty((2, *light.shape), np.float32), np.array(samples.units + samples.limits, "f4")
    strips, layers = [(rows.start, rows.stop) for rows in spans(len(light), STRIP)], (*planes, units)
    in_parallel(lambda rows: _render(light, layers, (2, *cells), scaling, rows, out), strips)
    return out


@finite_kernel
def _render(
    light: np.ndarray, layers: tuple, cells: tuple, scaling: np.ndarray, rows: tuple, out: np.ndarray
) -> None:
    (coarse, nodes, detail, units), (step, cell, fine), (origin, scale, low, high) = layers, cells, scaling
    lines = np.empty((2, 2, coarse.shape[2]), np.float32)  # G's offset and slope
    priors, locals_, details = np.empty((3, 2, 3, light.shape[1]), np.float32)  # the rows of nodes around y
    for y in range(*rows):
        for row in _new_rows(y, step, y == rows[0]):
            tangent(units, coarse[row], lines[0, row % 2], lines[1, row % 2])
            _widen(lines, row % 2, step, priors[row % 2])
        for row in _new_rows(y, cell, y == rows[0]):
            _widen(nodes, row, cell, locals_[row % 2])
        for row in _new_rows(y, fine, y == rows[0]):
            _widen(detail, row, fine, details[row % 2])
        g, g_next, s = priors[y // 2 % 2], priors[1 - y // 2 % 2], np.float32(y % 2 / 2)
        n, n_next, t = locals_[y // cell % 2], locals_[1 - y // cell % 2], np.float32(y % cell / cell)
        d, d_next, u = details[y // fine % 2, 0], details[1 - y // fine % 2, 0], np.float32(y % fine / fine)
        seen, value, error = light[y], out[0, y], out[1, y]
        for x in range(len(seen)):
            offset = g[0, x] + s * (g_next[0, x] - g[0, x]) + n[0, x] + t * (n_next[0, x] - n[0, x])
            slope = g[1, x] + s * (g_next[1, x] - g[1, x]) + n[1, x] + t * (n_next[1, x] - n[1, x])
            total = offset + slope * seen[x] + d[x] + u * (d_next[x] - d[x])
            value[x] = min(max(origin + scale * total, low), high)
        for x in range(len(seen)):
            error[x] = scale * (n[2, x] + t * (n_next[2, x] - n[2, x]))


@inlined
def _new_rows(y: int, cell: int, first: bool) -> range:
    """Those of the two rows of nodes around pixel row ``y`` that the row before did not have."""
    return range(y // cell + (0 if first else 1 if y % cell == 0 else 2), y // cell + 2)


@finite_kernel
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
