"""Dropping the bits of a result that hold only noise, which are most of its size on disk.

Keeping b bits of a float's mantissa moves a value v by at most |v| / 2^(b+1). Each image keeps the b that
holds every move under a tenth of that pixel's standard error. An image with no known error stays exact,
as do the results of a camera alone, and of a single frame from files, where there is little to save.
"""

import math
from collections.abc import Container

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Outcome
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.places import SUMS
from flimfuse.storage.run.records import ResultSet

_SHARE_OF_ERROR = 0.1
_MANTISSA_BITS = 23
_LEAST_BITS = 10  # steps of 0.1% at most, which no colour map shows, however large the errors are
_ERROR_BITS = 5  # moves an error by 1.6% at most
_SMOOTHING = 2.25  # registering averages up to this many times the camera pixels that a pixel covers


def as_stored(
    outcome: Outcome, results: ResultSet, run: RunFolder, leave_out: Container[str] = ()
) -> dict[str, np.ndarray]:
    """A result's arrays, rounded. ``NAME_std`` is the error of ``NAME``."""
    images = {name: outcome.images[name] for name in results.outputs if name not in leave_out}
    bits = dict.fromkeys(images, _MANTISSA_BITS)
    exact = run.camera_only or (run.info.circumstances is None and run.lengths["frames"] == 1)
    for name, image in images.items():
        if image.shape != results.shape:
            raise FlimfuseError(f"The {name} of a frame is not on the grid of its results.")
        if exact:
            continue
        if (error := outcome.images.get(f"{name}_std")) is not None:
            bits[name] = _bits_for(_precision(image, error))
        elif name.endswith("_std") and name.removesuffix("_std") in outcome.images:
            bits[name] = _ERROR_BITS
        elif name == "intensity":
            bits[name] = _bits_for(_intensity_precision(image, results, run))
    arrays = {name: _rounded(image, bits[name]) for name, image in images.items()}
    if outcome.sums is not None:
        most_photons = np.fmax.reduce(outcome.sums, axis=None, initial=0)  # N photons give one part in √N
        sums = _rounded(outcome.sums, _MANTISSA_BITS if exact else _bits_for(math.sqrt(most_photons)))
        arrays[SUMS] = _padded(sums, results, run)
    return arrays


def _rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """The nearest float32 with so many bits of mantissa."""
    values = values.astype(np.float32, copy=False)
    if bits >= _MANTISSA_BITS:
        return values
    step = 1 << _MANTISSA_BITS - bits
    whole = values.view(np.uint32) + np.uint32(step // 2)
    whole &= np.uint32(2**32 - step)
    return whole.view(np.float32)


def _precision(image: np.ndarray, error: np.ndarray) -> float:
    """The largest ratio of a value to its error; infinite if a value has none."""
    if np.isnan(error.max()) and (np.isnan(error) > np.isnan(image)).any():
        return math.inf
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = image / error
    return float(np.fmax.reduce(np.abs(ratio, out=ratio), axis=None, initial=0))


def _intensity_precision(image: np.ndarray, results: ResultSet, run: RunFolder) -> float:
    """√N, for the N photons behind the brightest pixel, if the image is a 16-bit camera's picture, resampled.

    Any other is a method's own result, a copy of the user's image, or in units that say nothing of photons.
    """
    grid, camera = results.registrations[0], run.info.streams.get("camera")
    if grid.aligned or results.recipe.traits.sharpens or not camera or camera.dtype != "uint16":
        return math.inf
    covered = abs(np.linalg.det(grid.matrix) / grid.matrix[2][2] ** 3) / math.prod(grid.factor)
    return math.sqrt(_SMOOTHING * max(covered, 1) * run.summed * np.fmax.reduce(image, axis=None, initial=0))


def _bits_for(precision: float) -> int:
    """With a margin, so that the bound holds against the rounded error too."""
    needed = math.log2(max(precision, 1.0) * (1 + 2**-_ERROR_BITS) / _SHARE_OF_ERROR) - 1
    return max(_LEAST_BITS, math.ceil(min(needed, _MANTISSA_BITS)))


def _padded(sums: np.ndarray, results: ResultSet, run: RunFolder) -> np.ndarray:
    """An array has one shape, so a frame that lost a shot gets rows of NaN in its place."""
    rows = run.shots * run.info.streams["spad"].shape[0] if "spad" in run.info.streams else 0
    first = max(rows, len(sums)), sums.shape[1], sums.shape[2]
    shape = run.sums_shapes.setdefault(results.number, first)
    if len(sums) > shape[0] or sums.shape[1:] != shape[1:]:
        raise FlimfuseError(f"A frame's sums are of shape {sums.shape}, and the other frames' of {shape}.")
    return np.concatenate([sums, np.full((shape[0] - len(sums), *shape[1:]), np.nan, np.float32)])
