"""Which pixels hold a decay, as against nothing or only dark counts."""

import numpy as np
from scipy.special import ndtr

_EDGES = np.arange(0.0, 5.1, 0.5)
_CHANCE = np.diff(ndtr(_EDGES))
_FALSE_SHARE = 0.1


def lit_pixels(totals: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """A mask of the pixels whose photons follow the laser.

    ``contrast / sqrt(totals)`` is a standard normal score for steady light, and positive for a decay. Its
    negative values therefore count the dark pixels. Among pixels of like brightness, the threshold is the
    lowest score above which dark ones are rare. A well-lit image so loses none of its slow, faint decays, and
    a mostly dark one gains no speckle.
    """
    scores = contrast / np.sqrt(np.maximum(totals, 1))
    octave = np.frexp(totals)[1]
    slab = np.clip(scores * 2 + 1, 0, len(_EDGES)).astype(np.intp)
    slabs = len(_EDGES) + 1
    seen = np.bincount(octave * slabs + slab, minlength=(octave.max() + 1) * slabs).reshape(-1, slabs)
    # Faint decays reach just below zero too, but seldom below -1.
    far_below = np.bincount(octave[scores < -1], minlength=len(seen))[:, None]
    dark = np.minimum(2 * seen[:, :1], (far_below + 2 * np.sqrt(far_below + 0.25)) / ndtr(-1))
    dark += np.minimum(1, 20 / (1 + seen.sum(axis=1, keepdims=True)))
    doubtful = dark * _CHANCE > _FALSE_SHARE * np.maximum(seen[:, 1:-1], 0.2)
    last_doubtful = np.max(doubtful * np.arange(1, len(_EDGES)), axis=1)
    return (slab > np.maximum(last_doubtful, 1)[octave]) & (totals >= 3)
