"""A camera's offset, read noise and gain, from dark frames and frames of a still, lit scene."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.calibration import CameraCalibration, Conditions
from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.calibration.shrinkage import shrunk

_LEAST_FRAMES = 3


def calibrate_camera(
    dark_frames: ArrayLike, lit_frames: ArrayLike, *, conditions: Conditions | None = None
) -> CameraCalibration:
    """Calibrate from two (frame, y, x) stacks in ADU.

    The offset and read noise are the dark frames' mean and standard deviation. The gain follows from photon
    transfer: variance = gain × (mean - offset) + read noise². The light may flicker or be stepped between
    frames. A pixel that saturates or stays dark takes the gain that the others predict for it.
    """
    dark, lit = _checked_stack(dark_frames, "dark"), _checked_stack(lit_frames, "lit")
    if dark.shape[1:] != lit.shape[1:]:
        raise FlimfuseError(
            f"The dark frames are {shape_text(dark.shape[1:])} but the lit {shape_text(lit.shape[1:])}."
        )
    offset = dark.mean(axis=0, dtype=np.float64)
    dark_variance = _sum_of_squares(dark, offset, 0.0, np.zeros(len(dark))) / (len(dark) - 1)
    signal = lit.mean(axis=0, dtype=np.float64) - offset
    ceiling = lit.max()
    clipped = (lit.max(axis=0) == ceiling) & (sum(np.count_nonzero(frame == ceiling) for frame in lit) > 3)
    usable = (signal > 3 * np.sqrt(dark_variance.mean())) & ~clipped
    if usable.mean() < 0.25:
        raise FlimfuseError(
            f"Only {usable.mean():.0%} of the pixels in the lit frames are neither dark nor saturated: "
            "light the whole sensor to a fraction of its range."
        )

    # Each frame is the mean image times its own level. What is left is shot and read noise.
    base, total = offset[usable].sum(), signal[usable].sum()
    levels = np.array([(frame[usable].sum(dtype=np.float64) - base) / total for frame in lit])
    squares = _sum_of_squares(lit, offset, signal, levels)
    frames, power = len(lit), levels @ levels
    read_part = (frames - 2 + power / frames) + (frames - 2 * frames + power) / len(dark)
    shot_part = frames - power / frames
    signal = np.where(usable, signal, np.median(signal[usable]))
    gain = (squares - read_part * dark_variance) / (shot_part * signal)
    typical = gain[usable].mean()
    if not typical > 0:
        raise FlimfuseError("The lit frames show no shot noise: give raw frames, not copies or averages.")
    variance = 2 * (typical + dark_variance.mean() / signal) ** 2 * power / (frames * (frames - 1))
    usable &= gain < typical + 10 * np.sqrt(variance)

    # Under smooth light the fine grain of the mean image is the gain's, and far less noisy than a variance.
    grain = signal / cv2.blur(signal, (15, 15))
    gain = shrunk(gain, np.where(usable, variance, np.inf), grain)
    return CameraCalibration(
        offset=offset,
        gain=np.maximum(gain, 0.1 * typical),
        read_noise=np.sqrt(dark_variance),
        conditions=dict(conditions or {}),
    )


def _checked_stack(frames: ArrayLike, name: str) -> np.ndarray:
    stack = real_array(frames, f"stack of {name} frames")
    if stack.ndim != 3 or len(stack) < _LEAST_FRAMES:
        raise FlimfuseError(
            f"The {name} frames must be a (frame, y, x) stack of at least {_LEAST_FRAMES}, "
            f"but their shape is {shape_text(stack.shape)}."
        )
    if not np.isfinite([stack.min(), stack.max()]).all():
        raise FlimfuseError(f"The {name} frames hold NaN or infinite values.")
    return stack


def _sum_of_squares(
    stack: np.ndarray, offset: np.ndarray, signal: np.ndarray | float, levels: np.ndarray
) -> np.ndarray:
    """Σ (frame - offset - level × signal)², a frame at a time."""
    squares = np.zeros(offset.shape)
    for frame, level in zip(stack, levels, strict=True):
        squares += (frame - offset - level * signal) ** 2
    return squares
