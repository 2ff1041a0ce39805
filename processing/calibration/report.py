"""What a calibration found, in a few lines."""

import math

import numpy as np

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.processing.lifetime.response import peak_of


def spad_summary(found: SpadCalibration) -> str:
    """The size of each fault."""
    working = ~found.dead
    lines = [
        f"Dead pixels: {found.dead.mean():.1%}. Hot pixels: {found.hot.mean():.2%}.",
        f"Skew: {1000 * found.skew_ns[working].std():.0f} ps rms. "
        f"Time scale: {found.time_scale[working].std():.1%} rms. "
        f"Bin widths: {found.bin_widths.std():.1%} rms.",
        f"Response: {2355 * found.irf_step_ns * peak_of(found.irf)[1]:.0f} ps FWHM.",
    ]
    if not math.isnan(found.lifetime_ns):
        lines[-1] += f" Dye: {found.lifetime_ns:.3f} ns."
    return "\n".join(lines)


def camera_summary(found: CameraCalibration) -> str:
    """The median of each map."""
    offset, gain, noise = (np.median(image) for image in (found.offset, found.gain, found.read_noise))
    return f"Offset: {offset:.1f} ADU. Gain: {gain:.3f} ADU per electron. Read noise: {noise:.2f} ADU."
