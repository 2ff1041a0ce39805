"""The Markov random field of one shift: which candidates each node believes, and the patch that they make."""

from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.processing.example_based.agreement import agreement
from flimfuse.processing.example_based.library import Library
from flimfuse.processing.example_based.patches import inner_pixels
from flimfuse.processing.example_based.propagation import beliefs

CANDIDATES = 20
# Squared signal-to-noise ratios. Among many examples, one always matches noise by about _CHANCE.
_CHANCE, _DETECTION = 10, 50
_AROUND = np.ones((7, 7), np.uint8)
_NOISE_WEIGHT, _MISFIT_WEIGHT = 2, 3
_LEAST_MISFIT = 5e-4


@dataclass(frozen=True, eq=False)
class Nodes:
    """Patches of the input, with the noise variance of a descriptor's term, and their candidates.

    A candidate is the library's ``entry``, whose unit descriptor times ``gain`` comes closest to the node's.
    """

    descriptors: np.ndarray
    turns: np.ndarray
    variance: np.ndarray
    gains: np.ndarray
    entries: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Nodes":
        return Nodes(*(values[chosen] for values in vars(self).values()))


def find_candidates(image: np.ndarray, variance: np.ndarray, library: Library) -> tuple[Nodes, np.ndarray]:
    """The nodes, and their flat places among the pixels that have a whole window around them.

    A pixel is a node if its best match beats chance, and one nearby stands well out from the noise.
    """
    window = library.window
    pixels = inner_pixels(image.shape, window.reach)
    descriptors, turns = window.describe(image, pixels)
    noise = variance.ravel()[pixels] * np.float32(window.noise_gains[1])
    (lit,) = np.nonzero((descriptors**2).sum(axis=1) > _CHANCE * noise)
    candidates = library.index.nearest(descriptors[lit], CANDIDATES)
    nodes = Nodes(descriptors[lit], turns[lit], noise[lit], *candidates)
    ratios = np.zeros(np.subtract(image.shape, 2 * window.reach), np.float32)
    ratios.flat[lit] = nodes.gains[:, 0] ** 2 / nodes.variance
    found = ((ratios > _CHANCE) & (cv2.dilate(ratios, _AROUND) > _DETECTION)).ravel()[lit]
    return nodes[found], lit[found]


def solve(nodes: Nodes, lattice: np.ndarray, library: Library) -> tuple[np.ndarray, np.ndarray]:
    """Each node's sharp patch and its variance. ``lattice`` holds the nodes' numbers, or −1 for none.

    The evidence for a candidate is exp(−|p − g·L|² / 2s²), where s² is the noise plus what even the best
    candidate leaves unexplained. Neighbours' twins are compared on the strip that they share.
    """
    power, gains = (nodes.descriptors**2).sum(axis=1, keepdims=True), nodes.gains
    total, term = library.window.noise_gains
    misfit, noise = np.maximum(power - gains**2, 0), nodes.variance[:, None]
    spread = _NOISE_WEIGHT * noise + _MISFIT_WEIGHT * misfit[:, :1] * (term / total)
    evidence = np.exp(np.maximum((misfit[:, :1] - misfit) / (2 * spread), -20))
    twins = library.twins(nodes.entries, nodes.turns)
    twins *= (gains / library.lengths[nodes.entries] * (1 - _CHANCE * noise / gains[:, :1] ** 2))[..., None]
    belief = beliefs(evidence, *agreement(twins, lattice, strip=library.factor))
    weights = belief + _correction(nodes, belief, _NOISE_WEIGHT * noise + _LEAST_MISFIT * power, library)
    patch, expected = np.moveaxis(np.stack([weights, belief], axis=1) @ twins, 1, 0)
    return patch, (belief[:, None] @ np.square(twins, out=twins))[:, 0] - expected**2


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
