"""How well the candidates of neighbouring nodes agree where their sharp patches overlap."""

import math

import numpy as np

from flimfuse.core.parallel import spans

_TOLERANCE = 2.0
_BATCH = 48  # edges whose strips fit in the cache together


def agreement(twins: np.ndarray, lattice: np.ndarray, *, strip: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges between neighbours in ``lattice``, and each one's table ψ = 1 / (1 + d²/s²)².

    ``twins`` are square patches as (node, candidate, pixel), and neighbours share ``strip`` rows or columns.
    d² is the squared difference there, and s² is in proportion to the power of the two best candidates. The
    heavy tail lets two neighbours differ where neither has a candidate that suits the other.
    """
    side = math.isqrt(twins.shape[2])
    squares, ends = twins.reshape(*twins.shape[:2], side, side), (np.s_[-strip:], np.s_[:strip])
    scales = np.square(twins[:, 0]).sum(axis=1) * np.float32(_TOLERANCE * strip / side) + np.float32(1e-12)
    pairs = [np.stack([nodes[:-1], nodes[1:]], axis=-1).reshape(-1, 2) for nodes in (lattice, lattice.T)]
    down, across = (pair[pair.min(axis=1) >= 0] for pair in pairs)
    edges = np.concatenate([down, across])
    tables = np.empty((len(edges), twins.shape[1], twins.shape[1]), np.float32)
    for part, out, along in zip((down, across), np.split(tables, [len(down)]), (2, 3), strict=True):
        for rows in spans(len(part), _BATCH):
            strips = (squares.swapaxes(2, along)[part[rows, n], :, end] for n, end in enumerate(ends))
            a, b = (one.reshape(*one.shape[:2], -1) for one in strips)
            table = np.vecdot(a, a)[..., None] + np.vecdot(b, b)[:, None] - 2 * (a @ b.swapaxes(1, 2))
            table /= scales[part[rows]].sum(axis=1)[:, None, None]
            out[rows] = 1 / np.square(1 + table.clip(0, 30))
    return edges, tables
