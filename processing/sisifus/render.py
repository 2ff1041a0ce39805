"""The one pass of ``live`` over the full-resolution image, a row at a time."""

import numpy as np

from flimfuse.core.kernels import finite_kernel, inlined
from flimfuse.core.parallel import in_parallel, spans
from flimfuse.processing.sisifus.guide import FEATURES
from flimfuse.processing.sisifus.samples import Samples
from flimfuse.processing.sisifus.shallow_prior import tangent

STRIP = 192  # rows that a thread takes at a time
_LINE = 16  # numbers in a line of the processor's cache; rows that begin on one are twice as quick


def render(light: np.ndarray, planes: tuple, cells: tuple, units: np.ndarray, samples: Samples) -> np.ndarray:
    """The lifetime G + offset + slope·light + detail, within the samples' range, and its error: (2, y, x).

    ``planes`` begins with the ``CoarseFeatures``. G is exact at every second pixel, and between them follows
    its tangents in brightness. Then come (offset, slope, error) and (detail,), on nodes ``cells`` apart.
    """
    out, scaling = np.empty((2, *light.shape), np.float32), np.array(samples.units + samples.limits, "f4")
    width, layers = light.shape[1], (light, *planes, units)

    def draw(strip: slice) -> None:
        scratch = _rows(width // 2 + 3, 3, FEATURES), _rows(width, 3, 2, 3)
        _render(layers, cells, scaling, (strip.start, strip.stop), scratch, out)

    in_parallel(draw, spans(len(light), STRIP))
    return out


def _rows(width: int, *shape: int) -> np.ndarray:
    """Zeros, in rows of at least this width that each begin on a line."""
    size = int(np.prod(shape)) * (width + -width % _LINE)
    room = np.zeros(size + _LINE, np.float32)
    return room[-room.ctypes.data // room.itemsize % _LINE :][:size].reshape(*shape, -1)


@finite_kernel
def _render(
    layers: tuple, cells: tuple, scaling: np.ndarray, rows: tuple, scratch: tuple, out: np.ndarray
) -> None:
    (light, near, smooth, nodes, detail, units), (cell, fine), (halved, wide) = layers, cells, scratch
    priors, locals_, details = wide[0], wide[1], wide[2]  # each has the two rows of nodes around y
    origin, scale, low, high = scaling[0], scaling[1], scaling[2], scaling[3]
    for y in range(*rows):
        for row in _new_rows(y, 2, y == rows[0]):
            _prior_row(light, near, smooth, units, row, halved)
            _widen(halved[1:], 0, 2, priors[row % 2])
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


@inlined
def _prior_row(
    light: np.ndarray, near: np.ndarray, smooth: np.ndarray, units: np.ndarray, row: int, halved: np.ndarray
) -> None:
    """G along a row of every second pixel: its features in halved[0], then its offset and its slope."""
    features, count, half = halved[0], (light.shape[1] + 1) // 2, np.float32(0.5)
    seen, upper, lower = light[min(2 * row, len(light) - 1)], row // 2, (row + 1) // 2
    for x in range(count + 1):
        features[1, x] = near[row, x]
    for x in range(count):
        features[0, x] = seen[2 * x]
    features[0, count] = seen[-1]
    for k in range(FEATURES - 2):
        above, below, line = smooth[k, upper], smooth[k, lower], features[k + 2]
        for x in range(count // 2 + 1):
            here = half * (above[x] + below[x])
            line[2 * x], line[2 * x + 1] = here, half * (here + half * (above[x + 1] + below[x + 1]))
    tangent(units, features, halved[1, 0], halved[2, 0])


@finite_kernel
def _widen(nodes: np.ndarray, row: int, cell: int, out: np.ndarray) -> None:
    """One row of nodes, interpolated to as many pixels along it as they span and ``out`` holds."""
    for p in range(len(nodes)):
        line, wide = nodes[p, row], out[p, : (nodes.shape[2] - 1) * cell]
        paired = len(wide) // 2 if cell == 2 else 0
        for n in range(paired):  # a constant stride lets the commonest case use vector instructions
            wide[2 * n] = line[n]
            wide[2 * n + 1] = np.float32(0.5) * (line[n] + line[n + 1])
        for phase in range(cell):
            t, every = np.float32(phase / cell), wide[2 * paired + phase :: cell]
            rest = line[paired:]
            for n in range(len(every)):
                every[n] = rest[n] + t * (rest[n + 1] - rest[n])
