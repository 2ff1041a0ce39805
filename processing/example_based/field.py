"""The Markov random field of one shift: which candidates each node believes, and the patch that they make."""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.example_based.library import Library
from flimfuse.processing.example_based.propagation import beliefs

CANDIDATES = 20
_DETECTION = 10  # a match counts from this squared signal-to-noise ratio
_NOISE_WEIGHT, _MISFIT_WEIGHT = 2, 3
_OVERLAP_SCALE = 2.0
_LEAST_MISFIT = 1e-3


@dataclass(frozen=True, eq=False)
class Nodes:
    """Patches of the input, with the variance of the noise in a term of each descriptor, and their candidates.

    A candidate is the library's ``entry``, whose unit descriptor times ``gain`` comes closest to the node's.
    """

    descriptors: np.ndarray
    turns: np.ndarray
    variance: np.ndarray
    gains: np.ndarray
    entries: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Nodes":
        return Nodes(*(values[chosen] for values in vars(self).values()))


def find_candidates(
    image: np.ndarray, variance: np.ndarray, pixels: np.ndarray, library: Library
) -> tuple[Nodes, np.ndarray]:
    """The nodes at those flat indices ``pixels`` whose match stands out from the noise, and their places in it."""
    descriptors, turns = library.window.describe(image, pixels)
    noise = variance.ravel()[pixels] * np.float32(library.window.noise_gains[1])
    (lit,) = np.nonzero((descriptors**2).sum(axis=1) > _DETECTION * noise)
    nodes = Nodes(
        descriptors[lit], turns[lit], noise[lit], *library.index.nearest(descriptors[lit], CANDIDATES)
    )
    found = nodes.gains[:, 0] ** 2 > _DETECTION * nodes.variance
    return nodes[found], lit[found]


def solve(nodes: Nodes, lattice: np.ndarray, library: Library) -> tuple[np.ndarray, np.ndarray]:
    """Each node's sharp patch and its variance. ``lattice`` holds the nodes' numbers, and −1 where there is none.

    The evidence for a candidate is exp(−|p − g·L|² / 2s²), where s² is the noise plus what even the best
    candidate leaves unexplained. Neighbours' twins are compared on the strip that they share.
    """
    power, gains = (nodes.descriptors**2).sum(axis=1, keepdims=True), nodes.gains
    total, term = library.window.noise_gains
    misfit, noise = np.maximum(power - gains**2, 0), nodes.variance[:, None]
    spread = _NOISE_WEIGHT * noise + _MISFIT_WEIGHT * misfit[:, :1] * (term / total)
    evidence = np.exp(np.maximum((misfit[:, :1] - misfit) / (2 * spread), -20))
    twins = library.twins(nodes.entries, nodes.turns)
    twins *= (gains / library.lengths[nodes.entries] * (1 - _DETECTION * noise / gains[:, :1] ** 2))[
        ..., None
    ]
    belief = beliefs(evidence, *_agreement(twins, lattice, library))
    weights = belief + _correction(nodes, belief, _NOISE_WEIGHT * noise + _LEAST_MISFIT * power, library)
    patch, expected = np.moveaxis(np.stack([weights, belief], axis=1) @ twins, 1, 0)
    return patch, (belief[:, None] @ np.square(twins, out=twins))[:, 0] - expected**2


def _agreement(twins: np.ndarray, lattice: np.ndarray, library: Library) -> tuple[np.ndarray, np.ndarray]:
    """The edges between neighbours, and their tables 1 / (1 + d²/s²)², with d the difference on the strip.

    The heavy tail lets two neighbours differ where neither has a candidate that suits the other.
    """
    strip, squares = library.factor, twins.reshape(*twins.shape[:2], library.side, library.side)
    scale = np.einsum("np,np->n", twins[:, 0], twins[:, 0]) * np.float32(
        _OVERLAP_SCALE * strip / library.side
    )
    edges, tables = [], []
    for first, second, leaving, entering in (
        (lattice[:-1], lattice[1:], squares[:, :, -strip:], squares[:, :, :strip]),
        (lattice[:, :-1], lattice[:, 1:], squares[..., -strip:], squares[..., :strip]),
    ):
        both = (first >= 0) & (second >= 0)
        i, j = first[both], second[both]
        a, b = (part.reshape(len(i), CANDIDATES, strip * library.side) for part in (leaving[i], entering[j]))
        table = a @ b.swapaxes(1, 2)
        table *= -2
        table += np.einsum("nkp,nkp->nk", a, a)[:, :, None]
        table += np.einsum("nkp,nkp->nk", b, b)[:, None]
        table /= (scale[i] + scale[j] + np.float32(1e-12))[:, None, None]
        edges.append(np.column_stack([i, j]))
        tables.append(1 / (1 + table.clip(0, 30)) ** 2)
    return np.concatenate(edges), np.concatenate(tables)


def _correction(nodes: Nodes, belief: np.ndarray, tolerance: np.ndarray, library: Library) -> np.ndarray:
    """The change c of the weights that minimises |p − Σ (belief + c)·g·L|² / tolerance + Σ c² / belief.

    No library holds every crossing, but a blend of the nearest examples comes close.
    """
    root = np.sqrt(belief / tolerance)
    blurred = library.index.vectors[nodes.entries] * nodes.gains[..., None]
    rest = nodes.descriptors - (belief[:, None] @ blurred)[:, 0]
    blurred *= root[..., None]
    normal = blurred @ blurred.swapaxes(1, 2).copy() + np.eye(CANDIDATES, dtype=np.float32)
    return root * np.linalg.solve(normal, blurred @ rest[..., None])[..., 0]
