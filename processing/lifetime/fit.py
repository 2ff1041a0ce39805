"""The lifetime fit from end to end."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.calibration import SpadCalibration
from flimfuse.core.checks import checked_counts, checked_timing
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.first_guess import first_guess
from flimfuse.processing.lifetime.kernels import in_blocks
from flimfuse.processing.lifetime.pixels import fit_pixels
from flimfuse.processing.lifetime.pooling import fit_instrument
from flimfuse.processing.lifetime.response import measured_response
from flimfuse.processing.lifetime.result import LifetimeFit
from flimfuse.processing.lifetime.screening import lit_pixels
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.single import maximum_likelihood

METHODS = ("mle",)


def method_maps(method: str) -> tuple[str, ...]:
    if method not in METHODS:
        raise FlimfuseError(f"There is no fit method {method!r}; choose from {', '.join(METHODS)}.")
    return ("lifetime",)


def fit_lifetime(
    counts: ArrayLike,
    *,
    bin_width_ns: float | None = None,
    period_ns: float | None = None,
    irf: ArrayLike | None = None,
    method: str = "mle",
    irf_bin_width_ns: float | None = None,
    exclude_bins: Sequence[tuple[int, int]] = (),
    calibration: SpadCalibration | None = None,
    exposure_ms: float = math.nan,
    readouts: int | None = None,
    align_irf: bool = True,
    progress: Progress = silent,
) -> LifetimeFit:
    """Fit the decay in each pixel."""
    names = method_maps(method)
    step, period = checked_timing(bin_width_ns, period_ns)
    cube = checked_counts(counts)
    response = None
    if calibration is not None:
        calibration.check(cube.shape, step, period)
        response = calibration.response
    if irf is not None:
        response = measured_response(irf, step if irf_bin_width_ns is None else irf_bin_width_ns)
    sensor = Sensor(cube, step, period, exclude_bins, calibration, exposure_ms, readouts)
    out = np.full((2 * len(names) + 5, sensor.size), np.nan, np.float32)
    out[:2] = 0
    guess = first_guess(sensor, response)
    response = None
    if guess is not None:
        contrast = sensor.weigh(guess.contrast)
        mask = lit_pixels(sensor.totals, contrast)
        if calibration is not None:
            mask &= ~calibration.dead.ravel()
        lit = np.flatnonzero(mask)
        if len(lit):
            instrument = fit_instrument(sensor, guess, lit, align_irf)
            response, table = instrument.response, instrument.table
            global LAST
            LAST = instrument

            def work(part: slice) -> None:
                pixels = lit[part]
                found = fit_pixels(instrument, table, pixels)
                background = found.fits[:, scoring.BACKGROUND]
                photons = sensor.totals[pixels] - background * instrument.layout.flat.sum()
                out[:, pixels] = [
                    photons,
                    photons / sensor.kept[pixels],
                    found.fits[:, scoring.CHI_SQUARE],
                    background,
                    found.delays_ns + found.fits[:, scoring.DELAY],
                    *maximum_likelihood(instrument, found)["lifetime"],
                ]

            in_blocks(work, len(lit), 3072)
    images = [row.reshape(sensor.shape) for row in out]
    return LifetimeFit({"lifetime": (images[5], images[6])}, *images[:5], response)


def warm_up() -> None:
    """Compile or load every kernel."""
    decay = np.roll(np.rint(99 * np.exp(-np.arange(64) / 12)), 8)
    fit_lifetime(decay, bin_width_ns=0.2, period_ns=12.8)
