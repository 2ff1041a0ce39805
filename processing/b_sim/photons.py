"""From the camera's numbers to photons and their noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError

MAX_VALUES = 2**26  # 15 frames of 2048 × 2048
MAX_FRAMES = 128
LEAST_SIDE = 24
LEAST_PLANES = 4
_LEAST_VARIANCE = 0.5  # keeps the likelihood smooth where there is neither light nor read noise


@dataclass(frozen=True, eq=False)
class Photons:
    """``counts`` as (frame, z, y, x). A count of mean μ has the variance ``noise_ratio`` (μ + ``read``)."""

    counts: np.ndarray
    read: np.ndarray
    noise_ratio: float


def checked_frames(frames: ArrayLike, volume: bool) -> np.ndarray:
    """Raw (frame, y, x), or (z, frame, y, x) for a ``volume``, as (frame, z, y, x)."""
    raw = real_array(frames, "stack of frames")
    if raw.ndim != 3 + volume:
        wanted = "(z, frame, y, x) for a volume" if volume else "(frame, y, x); a volume needs z_step_nm"
        raise FlimfuseError(f"The frames are {shape_text(raw.shape)}, but must be {wanted}.")
    if raw.size > MAX_VALUES or not 2 <= raw.shape[-3] <= MAX_FRAMES or min(raw.shape[-2:]) < LEAST_SIDE:
        raise FlimfuseError(
            f"The frames are {shape_text(raw.shape)}. B-SIM takes 2 to {MAX_FRAMES} frames to a plane, "
            f"of at least {LEAST_SIDE} pixels a side, and at most {MAX_VALUES:,} values in all."
        )
    if volume and len(raw) < LEAST_PLANES:
        raise FlimfuseError(f"A volume needs at least {LEAST_PLANES} planes, not {len(raw)}.")
    if not np.isfinite(raw).all():
        raise FlimfuseError("The frames hold NaN or infinite values.")
    if raw.dtype in (np.uint8, np.uint16) and (share := np.mean(raw == np.iinfo(raw.dtype).max)) > 1e-3:
        raise FlimfuseError(f"{share:.1%} of the pixels are saturated, which hides the patterns.")
    return raw.swapaxes(0, 1) if volume else raw[:, None]


def camera_map(values: ArrayLike | None, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The camera's gain, offset or noise at each pixel, from a number or a map."""
    if values is None:
        raise FlimfuseError(f"The camera's {name} is not known: give it, or a camera calibration.")
    array = real_array(values, name).astype(np.float32)
    if array.ndim and array.shape != shape:
        raise FlimfuseError(f"The {name} map is {shape_text(array.shape)}, not {shape_text(shape)}.")
    if not np.isfinite(array).all():
        raise FlimfuseError(f"The {name} holds NaN or infinite values.")
    if array.min() < {"gain": 1e-6, "offset": -np.inf}.get(name, 0):
        raise FlimfuseError(f"The {name} cannot be {array.min():g}.")
    return np.broadcast_to(array, shape)


def to_photons(
    raw: np.ndarray, *, gain: ArrayLike | None, offset: ArrayLike | None, read_noise: ArrayLike | None
) -> Photons:
    """(raw − offset) / gain, unclipped so that dim light stays unbiased."""
    scale = camera_map(gain, "gain", raw.shape[2:])
    counts = np.subtract(raw, camera_map(offset, "offset", raw.shape[2:]), dtype=np.float32, order="C")
    counts /= scale
    read = np.maximum((camera_map(read_noise, "read_noise", raw.shape[2:]) / scale) ** 2, _LEAST_VARIANCE)
    if not -1e9 < counts.min() <= counts.max() < 1e9:
        raise FlimfuseError("The frames hold over 1e9 photons in a pixel: check the gain and the offset.")
    means = counts.mean(axis=(1, 2, 3))
    if means.min() <= 5 * np.sqrt(read.mean() / counts[0].size):
        raise FlimfuseError(
            f"Frame {means.argmin()} has no light above the offset ({means.min():.2f} photons a pixel): "
            "check the offset."
        )
    if (darkest := np.quantile(counts.mean(axis=(0, 1)) / np.sqrt(read), 0.1)) < -2:
        raise FlimfuseError(f"The offset is too high: dark pixels lie {-darkest:.1f} read noises below it.")
    return Photons(counts, read, max(1.0, measured_noise(counts, counts + read)))


def measured_noise(values: np.ndarray, variance: np.ndarray) -> float:
    """The noise's variance over the stated one, from chequered detail, which is too fine for the optics."""
    for axis in (-1, -2):
        values = np.diff(values, 4, axis)
    return float(np.mean(values**2, dtype=float) / 70**2 / variance[..., 2:-2, 2:-2].mean(dtype=float))
