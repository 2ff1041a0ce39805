"""Checking users' image pairs, and measuring the blur between their halves."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.images import camera_view
from flimfuse.core.limits import MAX_IMAGE_PIXELS
from flimfuse.core.options.example_based import BLUR_RANGE_PX
from flimfuse.processing.example_based.preparation import normalised, smoothed

_LEAST_CORRELATION = 0.6
_FITTED_SIDE = 160


def matched_pairs(pairs: tuple[ArrayLike, ArrayLike]) -> tuple[list[np.ndarray], list[np.ndarray], float]:
    """The blurred images, their sharp twins in the same units, and the blur's FWHM in pixels.

    The blur is that of the Gaussian under which the first sharp image correlates best with its twin.
    """
    if not isinstance(pairs, tuple | list) or len(pairs) != 2:
        raise FlimfuseError("The library must be two images or two stacks: (blurred, sharp).")
    blurred, sharp = pairs
    coarse, fine = _stack(blurred, "library's blurred image"), _stack(sharp, "library's sharp image")
    factor = len(fine[0]) // len(coarse[0])
    if len(fine) != len(coarse) or factor < 2 or fine[0].shape != tuple(factor * n for n in coarse[0].shape):
        raise FlimfuseError(
            "Each of the library's sharp images must cover its blurred one on a grid 2 or more whole times "
            f"finer, but they are {shape_text(np.shape(sharp))} and {shape_text(np.shape(blurred))}."
        )
    fine = [image - np.quantile(image, 0.1) for image in fine]
    top, left = np.maximum(np.subtract(coarse[0].shape, _FITTED_SIDE) // 2, 0)
    middles = [
        image[top * k : (top + _FITTED_SIDE) * k, left * k : (left + _FITTED_SIDE) * k]
        for image, k in ((coarse[0], 1), (fine[0], factor))
    ]
    fit = minimize_scalar(
        lambda log: -_likeness(middles[0], middles[1], np.exp(log))[0],
        bounds=np.log(BLUR_RANGE_PX),
        options={"xatol": 0.01},
    )
    blur_px = float(np.exp(fit.x))
    for number, (seen, truth) in enumerate(zip(coarse, fine, strict=True), 1):
        correlation, gain = _likeness(seen, truth, blur_px)
        if not correlation >= _LEAST_CORRELATION:
            raise FlimfuseError(
                f"The two images of the library's pair {number} do not show the same field in register: "
                f"with the sharp one blurred, they correlate by {correlation:.2f}."
            )
        truth *= gain
    return coarse, fine, blur_px


def _stack(values: ArrayLike, name: str) -> list[np.ndarray]:
    stack = real_array(values, name)
    if stack.size > MAX_IMAGE_PIXELS:
        raise FlimfuseError(f"The {name}s have {stack.size:,} pixels; the limit is {MAX_IMAGE_PIXELS:,}.")
    return [normalised(image, name)[0] for image in (stack if stack.ndim == 3 else [stack])]


def _likeness(blurred: np.ndarray, sharp: np.ndarray, blur_px: float) -> tuple[float, float]:
    """The correlation of a pair's detail under this blur, and the gain from the sharp to the blurred."""
    seen = camera_view(sharp, factor=len(sharp) // len(blurred), blur_px=blur_px)
    ours, theirs = ((image - smoothed(image, 8)).astype(np.float64).ravel() for image in (seen, blurred))
    shared, own = ours @ theirs, ours @ ours + 1e-30
    return float(shared / np.sqrt(own * (theirs @ theirs) + 1e-30)), float(shared / own)
