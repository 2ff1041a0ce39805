"""How far samples lie from their places on a picture: drift between the detectors, or a shifter's error."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.threads import one_blas_thread
from flimfuse.registration.matching import correlation, refine, sample, usable

REACH_PITCHES = 6
_LEAST_PITCHES = 0.05  # a smaller shift is not worth resampling a picture for
_ONE_STEP_PITCHES = 0.15  # up to here, one Gauss–Newton step is enough
_FEWEST, _SEARCHED, _REFINED = 100, 400, 2000  # samples: for any match, for the search, for its refinement
_LEAST_CORRELATION = 0.3  # six standard errors, for the samples of the search
_CLEAR = 4  # standard errors
_UNKNOWN = np.full(3, np.nan)
_BLUR, _FEWEST_PIXELS = 0.3, 2  # of a softened picture: its σ in pitches, and its pixels to a pitch


class Soft(NamedTuple):
    """A softened ``image``, at every ``step`` pixels of a picture, with ``pitch`` of its own to a pitch."""

    image: np.ndarray
    pitch: np.ndarray
    step: int

    def at(self, points: np.ndarray) -> np.ndarray:
        """Its light at (rows, columns, 2) places on the picture."""
        return sample(self.image, points * np.float32(1 / self.step))


def softened(picture: np.ndarray, pitch: np.ndarray) -> Soft:
    """A picture with about the noise that it would have at one pixel to a pitch."""
    image: np.ndarray = picture.astype(np.float32, copy=False)
    step = 1
    while pitch.min() >= 2 * step * _FEWEST_PIXELS:
        image, step = cv2.pyrDown(image), 2 * step
    done = _BLUR * _FEWEST_PIXELS * (step > 1)  # by the halving
    down, across = np.sqrt(np.maximum((_BLUR * pitch / step) ** 2 - done**2, 0)).tolist()
    if down or across:
        size = 2 * round(2 * across) + 1, 2 * round(2 * down) + 1
        image = cv2.GaussianBlur(image, size, across, sigmaY=down)
    return Soft(image, (pitch / step).astype(np.float32), step)


@one_blas_thread()
def match(
    values: np.ndarray, points: np.ndarray, picture: Soft, guess: ArrayLike = (0, 0), glance: bool = False
) -> np.ndarray:
    """The shift that makes samples agree with a softened picture, as (y, x, standard error) in pitches.

    It is NaN if they agree neither at the ``guess`` nor anywhere within ``REACH_PITCHES``. A ``glance`` looks
    only for a knock: a guess that holds to the nearest pitch is returned as it is, with an infinite error.
    """
    values, points = usable(values, points, _REFINED)
    if len(values) < _FEWEST:
        return _UNKNOWN
    start, points, (soft, pitch, _) = np.asarray(guess, float), points / picture.step, picture
    if _best_step(values, points + start * pitch, soft, pitch, 1).any():
        start = _best_step(values, points, soft, pitch, REACH_PITCHES)
    elif glance:
        return np.append(start, np.inf)
    if np.isnan(start).any():
        return _UNKNOWN
    for steps in (1, 6):
        found = refine(values, points + start * pitch, soft, freedoms=2, steps=steps)
        rest, error = found.matrix[:2, 2] / pitch, found.error_px / pitch.min()
        if np.hypot(*rest) < _ONE_STEP_PITCHES:
            break
    return np.append(start + rest, error) if np.hypot(*rest) < 1.5 and error < 1 else _UNKNOWN


def steadied(matches: np.ndarray) -> np.ndarray:
    """The shift (y, x) to apply for each of a series of matches, such that their noise moves nothing.

    It is the weighted mean of the matches that it agrees with; an unknown one agrees with all. A shift that
    is not clear is zero. A glance takes the shift before it.
    """
    taken = ~np.isinf(matches[:, 2])
    taken[0] |= not taken.any()
    matches, before = matches[taken], np.maximum(np.cumsum(taken) - 1, 0)
    known = matches[np.isfinite(matches[:, 2])]
    variance = known[:, 2] ** 2 + 1e-12
    distance = ((matches[:, None, :2] - known[:, :2]) ** 2).sum(axis=-1)
    weight = ~(distance > _CLEAR**2 * (matches[:, 2:] ** 2 + variance)) / variance
    precision = weight.sum(axis=1, keepdims=True) + 1e-12
    shift = weight @ known[:, :2] / precision
    least = np.maximum(_CLEAR**2 / precision, _LEAST_PITCHES**2)
    return np.where((shift**2).sum(axis=1, keepdims=True) > least, shift, 0)[before]


def find_offset(values: np.ndarray, points: np.ndarray, image: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """The shift (y, x) in pixels that makes samples agree with an image. Zero unless it is clear."""
    return pitch * steadied(match(values, points, softened(image, pitch))[None])[0]


def _best_step(
    values: np.ndarray, points: np.ndarray, soft: np.ndarray, pitch: np.ndarray, reach: int
) -> np.ndarray:
    """The shift in whole pitches at which the samples correlate best with the picture; NaN if poorly."""
    trials = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    few, near = usable(values, points.astype(np.float32), _SEARCHED)
    few = np.minimum(few, np.sort(few)[-len(few) // 100])  # hot pixels
    scores = correlation(few, sample(soft, near + (trials * pitch).astype(np.float32)[:, None]))
    best = np.argmax(scores - 0.01 * np.hypot(*trials.T))  # along a stripe, stay put
    return trials[best] if scores[best] >= _LEAST_CORRELATION else _UNKNOWN[:2]
