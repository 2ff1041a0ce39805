"""How well the candidates of neighbouring nodes agree where their sharp patches overlap."""

import math

import numpy as np

from flimfuse.core.kernels import finite_kernel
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
    pixels = np.arange(side * side, dtype=np.uint64).reshape(side, side)
    scales = np.square(twins[:, 0]).sum(axis=1) * np.float32(_TOLERANCE * strip / side) + np.float32(1e-12)
    pairs = [np.stack([nodes[:-1], nodes[1:]], axis=-1).reshape(-1, 2) for nodes in (lattice, lattice.T)]
    down, across = (pair[pair.min(axis=1) >= 0] for pair in pairs)
    edges = np.concatenate([down, across])
    tables = np.empty((len(edges), twins.shape[1], twins.shape[1]), np.float32)
    for part, out, along in ((down, tables[: len(down)], pixels), (across, tables[len(down) :], pixels.T)):
        for rows in spans(len(part), _BATCH):
            a, b = (
                _strips(twins, part[rows, end], shared)
                for end, shared in enumerate((along[-strip:], along[:strip]))
            )
            table = a[..., -1:] + b[:, None, :, -1] - 2 * (a[..., :-1] @ b[..., :-1].swapaxes(1, 2))
            table /= scales[part[rows]].sum(axis=1)[:, None, None]
            out[rows] = 1 / np.square(1 + table.clip(0, 30))
    return edges, tables


def _strips(twins: np.ndarray, nodes: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    out = np.empty((len(nodes), twins.shape[1], pixels.size + 1), np.float32)
    _gather(twins, nodes.copy(), pixels.ravel(), out)
    return out


@finite_kernel
def _gather(twins: np.ndarray, nodes: np.ndarray, pixels: np.ndarray, out: np.ndarray) -> None:
    """Each candidate's values at ``pixels``, followed by their sum of squares."""
    for n in range(len(nodes)):
        for label in range(twins.shape[1]):
            power = np.float32(0)
            for at in range(len(pixels)):
                value = out[n, label, at] = twins[nodes[n], label, pixels[at]]
                power += value * value
            out[n, label, len(pixels)] = power
