"""Which of two views is the clearer, place by place."""

from typing import NamedTuple

import cv2
import numpy as np

_OCTAVES = 3
_WINDOW = (5, 5)  # applied twice, on the half of an octave's own grid
_UNSHARED = 0.03  # what detail counts for that only one view shows
_FAINT = 0.02  # below this share of the mean energy, detail counts for less


class Comparison(NamedTuple):
    """Both maps are positive where the first view is the clearer, and negative where the second is.

    ``votes`` are sharp enough to place a boundary. ``proof`` is coarse, but nearly blind to ghosts.
    ``agreement`` is about the share of the field in which both views show the same detail.
    """

    votes: np.ndarray
    proof: np.ndarray
    agreement: float


def resized(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same field on another grid: averaged if that is coarser, and interpolated if it is finer."""
    coarser = shape[0] <= image.shape[0] and shape[1] <= image.shape[1]
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA if coarser else cv2.INTER_LINEAR)


def halved(image: np.ndarray) -> np.ndarray:
    return resized(image, tuple((length + 1) // 2 for length in image.shape))


def compare(first: np.ndarray, second: np.ndarray, grid: tuple[int, ...]) -> Comparison:
    """Clarity is the energy of the views' band-passes a and b, in three octaves.

    With ⟨⟩ a local mean, E = ⟨a² + b²⟩ plus a floor, and ρ the local correlation of a and b, if positive:

        votes = Σ (a² − b²) / E · (ρ² + 0.03) / 2^octave
        proof = Σ ⟨a² − b²⟩ / E · clip(⟨ab⟩ / min(⟨a²⟩, ⟨b²⟩) − 1, 0, 2) · clip(5ρ² − ¼, 0, 1)

    The division by E lets a bright object count by its area alone. ρ discounts what only one view shows,
    which is noise or a ghost. The proof is 0 unless one view's detail is the other's, weakened.
    """
    (votes, proof), agreement, views = np.zeros((2, *grid), np.float32), 0.0, (first, second)
    for octave in range(_OCTAVES):
        smooth = [cv2.GaussianBlur(view, (5, 5), 0) for view in views]
        a, b = (view - low for view, low in zip(views, smooth, strict=True))
        products = a * a, b * b, a * b
        aa, bb, ab = (cv2.blur(cv2.blur(halved(product), _WINDOW), _WINDOW) for product in products)
        floor = _FAINT * float(np.mean(aa + bb)) + 1e-12
        energy = aa + bb + floor
        shared = np.maximum(ab, 0) ** 2 / (aa * bb + (1e-3 * floor) ** 2)
        weakening = np.clip(ab / (np.minimum(aa, bb) + 0.01 * floor) - 1, 0, 2)
        weight = resized((shared + _UNSHARED) / energy / 2**octave, a.shape)
        votes += resized((products[0] - products[1]) * weight, grid)
        proof += resized((aa - bb) / energy * weakening * np.clip(5 * shared - 0.25, 0, 1), grid)
        agreement += float(np.mean(2 * np.maximum(ab, 0) / energy)) / _OCTAVES
        views = halved(smooth[0]), halved(smooth[1])
    return Comparison(votes, proof, agreement)
