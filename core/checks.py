"""Checks on the arrays and numbers that users hand in."""

import math

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_BINS, MAX_CUBE_VALUES, MAX_IMAGE_PIXELS


def shape_text(shape: tuple[int, ...]) -> str:
    """A shape as messages print it, such as ``192×128``."""
    return "×".join(map(str, shape)) or "a single number"


def real_array(values: ArrayLike, name: str) -> np.ndarray:
    """``values`` as a non-empty array of real numbers in native byte order. Masked values become NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise FlimfuseError(f"The {name} is not a rectangular array.") from error
    if array.dtype.kind not in "buif":
        raise FlimfuseError(f"The {name} must hold real numbers, not {array.dtype}.")
    if array.size == 0:
        raise FlimfuseError(f"The {name} is empty.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def checked_image(values: ArrayLike, name: str) -> np.ndarray:
    """A contiguous float32 (y, x) image with at least one finite value. Infinities become NaN."""
    array = real_array(values, name)
    if array.ndim != 2:
        raise FlimfuseError(
            f"The {name} must be one (y, x) image, but its shape is {shape_text(array.shape)}."
        )
    if array.size > MAX_IMAGE_PIXELS:
        raise FlimfuseError(f"The {name} has {array.size:,} pixels; the limit is {MAX_IMAGE_PIXELS:,}.")
    image = np.ascontiguousarray(array, dtype=np.float32)
    finite = np.isfinite(image)
    if finite.all():
        return image
    if not finite.any():
        raise FlimfuseError(f"The {name} has no finite value.")
    return np.where(finite, image, np.float32(np.nan))


def checked_counts(values: ArrayLike) -> np.ndarray:
    """Photon counts with bins on the last axis, as a contiguous unsigned array wide enough for them."""
    counts = real_array(values, "cube")
    if counts.ndim == 0:
        raise FlimfuseError("The cube must have its time bins on the last axis, but it is a single number.")
    if counts.size > MAX_CUBE_VALUES or counts.shape[-1] > MAX_BINS:
        raise FlimfuseError(
            f"The cube is {shape_text(counts.shape)}; "
            f"the limits are {MAX_CUBE_VALUES:,} values and {MAX_BINS:,} bins."
        )
    if counts.dtype.kind == "u" and counts.itemsize <= 4:
        return np.ascontiguousarray(counts)
    low, high = float(counts.min()), float(counts.max())
    if not math.isfinite(low + high):
        raise FlimfuseError("The cube holds NaN or infinite counts.")
    if low < 0:
        raise FlimfuseError(f"The cube holds negative counts (down to {low:g}); give the raw photon counts.")
    if high >= 2**32:
        raise FlimfuseError(f"The cube holds {high:g} counts in one bin; the limit is {2**32 - 1:,}.")
    whole = counts.astype(np.min_scalar_type(int(high)), order="C")
    if counts.dtype.kind == "f" and not np.array_equal(whole, counts):
        raise FlimfuseError(
            "The cube holds fractional counts; give the raw photon counts, before any scaling."
        )
    return whole


def checked_mask(values: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    """True where ``values`` are above 0, or with None everywhere."""
    mask = np.ones(shape, bool) if values is None else real_array(values, "mask") > 0
    if mask.shape != shape:
        raise FlimfuseError(
            f"The mask is {shape_text(mask.shape)}, but the cube has {shape_text(shape)} pixels."
        )
    if not mask.any():
        raise FlimfuseError("The mask leaves no pixel to fit.")
    return mask


def checked_timing(bin_width_ns: float | None, period_ns: float | None) -> tuple[float, float]:
    """The bin width and laser period, neither of which is ever guessed."""
    if bin_width_ns is None:
        raise FlimfuseError("The bin width is not known: give bin_width_ns (--bin-width-ns).")
    if period_ns is None:
        raise FlimfuseError(
            "The laser rate is not known: give the pulse period as period_ns (--period-ns), 12.5 for 80 MHz."
        )
    for name, value in (("bin_width_ns", bin_width_ns), ("period_ns", period_ns)):
        if not 1e-4 <= value <= 1e9:
            raise FlimfuseError(f"{name} must be a time in nanoseconds, from 0.0001 to 1e9, not {value:g}.")
    if bin_width_ns * 4 > period_ns:
        raise FlimfuseError(
            f"Bins of {bin_width_ns:g} ns are too wide for a period of {period_ns:g} ns: "
            "both must be in nanoseconds."
        )
    return float(bin_width_ns), float(period_ns)


def check_seed(seed: int) -> None:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise FlimfuseError(f"The seed must be a whole number from 0 to 2**63 − 1, not {seed!r}.")


def checked_channels(channels: ArrayLike) -> np.ndarray:
    """A cell image as float32 (channel, y, x), shifted up if it goes below zero, with a peak of 1."""
    image = real_array(channels, "cell image").astype(np.float32)
    image = image[None] if image.ndim == 2 else image
    if image.ndim != 3 or len(image) > min(8, *image.shape[1:]):
        raise FlimfuseError(
            f"A cell image must be (channel, y, x) with up to 8 channels, not {shape_text(image.shape)}."
        )
    if not np.isfinite(image).all() or not np.ptp(image):
        raise FlimfuseError("A cell image is blank, or holds NaN or infinite values.")
    image -= min(image.min(), 0)
    return image / image.max()
