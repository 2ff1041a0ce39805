"""Plain interpolation: the baseline that every preset is compared with."""

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree, QhullError

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_IMAGE_PIXELS
from flimfuse.core.parallel import spans
from flimfuse.processing.sisifus.samples import Samples, checked_samples


def interpolate(
    lifetime: ArrayLike, shape: tuple[int, ...], positions: ArrayLike | None = None
) -> np.ndarray:
    """The samples interpolated onto an image of ``shape``, with no guide: float32, in their own units.

    Samples on rows and columns are interpolated bilinearly, after each NaN has taken the mean of its
    neighbours. Others are interpolated linearly on triangles. Beyond the outermost samples the nearest
    value holds, and outside the sampled field the result is NaN.
    """
    if len(shape) != 2 or min(shape) < 1 or shape[0] * shape[1] > MAX_IMAGE_PIXELS:
        raise FlimfuseError(f"The shape must be (y, x), with 1 to {MAX_IMAGE_PIXELS:,} pixels, not {shape}.")
    samples = checked_samples(tuple(shape), lifetime, positions=positions)
    geometry = samples.geometry
    if geometry.axes is None:
        return geometry.masked(_on_triangles(samples))
    image = filled(samples.image())
    for axis, places in enumerate(geometry.axes):
        order = np.argsort(places)
        at = np.interp(np.arange(shape[axis]), places[order], np.arange(len(places)))
        before, after = order[np.floor(at).astype(int)], order[np.ceil(at).astype(int)]
        share = np.expand_dims(at % 1, 1 - axis)
        image = image.take(before, axis) * (1 - share) + image.take(after, axis) * share
    return geometry.masked(image.astype(np.float32))


def filled(image: np.ndarray) -> np.ndarray:
    """``image`` with each NaN replaced by a mean of the values around it, from further out in wide holes."""
    if not np.isnan(image.max()):
        return image
    known = np.isfinite(image)
    taps = np.array([0.125, 0.75, 0.125])
    total, weight = (
        cv2.sepFilter2D(plane, -1, taps, taps, borderType=cv2.BORDER_CONSTANT)
        for plane in (np.where(known, image, 0), known.astype(image.dtype))
    )
    with np.errstate(invalid="ignore"):
        near = np.where(known, image, total / weight)
        if weight.all():
            return near
        coarse = filled(cv2.pyrDown(total) / cv2.pyrDown(weight))
    return np.where(weight > 0, near, cv2.resize(coarse, image.shape[::-1]))


def _on_triangles(samples: Samples) -> np.ndarray:
    from scipy.interpolate import LinearNDInterpolator  # slow to import, and seldom needed

    points = samples.geometry.points[samples.index]
    try:
        linear = LinearNDInterpolator(points, samples.measured)
    except (QhullError, ValueError):  # too few points, or all on one line
        linear = None
    nearest = KDTree(points)
    image = np.full(samples.geometry.shape, np.nan, np.float32)
    for rows in spans(len(image), 256):
        pixels = np.moveaxis(np.mgrid[rows, : image.shape[1]], 0, -1)
        if linear is not None:
            image[rows] = linear(pixels)
        beyond = np.isnan(image[rows])
        image[rows][beyond] = samples.measured[nearest.query(pixels[beyond])[1]]
    return image
