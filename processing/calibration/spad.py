"""Calibration of a SPAD array from a uniform reference and a dark run."""

import math
from dataclasses import replace

import numpy as np

from flimfuse.core.calibration import Conditions, SpadCalibration
from flimfuse.core.checks import shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.calibration.bin_widths import bin_width_pattern
from flimfuse.processing.calibration.clocks import Clocks, aligned_sum, clocks_from_dye, clocks_from_response
from flimfuse.processing.calibration.dark import dark_levels
from flimfuse.processing.calibration.deconvolution import counting_window, response_behind
from flimfuse.processing.lifetime.binning import safe_window
from flimfuse.processing.lifetime.response import measured_response
from flimfuse.processing.lifetime.sensor import Sensor, arrivals

KINDS = ("dye", "irf")
_LEAST_PHOTONS = 50
_WORST_LIFETIME_ERROR = 0.15


def calibrate_spad(
    reference: Cube,
    dark: Cube | None = None,
    *,
    kind: str = "dye",
    lifetime_ns: float | None = None,
    conditions: Conditions | None = None,
    progress: Progress = silent,
) -> SpadCalibration:
    """Measure an array's faults and its instrument response.

    ``reference`` shows the same thing to every pixel: a dye of one lifetime (``kind="dye"``) or the laser
    pulse itself (``"irf"``). Its brightness may vary. A known ``lifetime_ns`` of the dye sets the absolute
    time scale. Without ``dark``, only the hot pixels' dark counts are found. A pixel that the reference
    leaves unlit is dead.
    """
    _check(reference, dark, kind, lifetime_ns)
    progress("Measuring each pixel's clock", 0.0)
    raw = _sensor(reference, None)
    clocks = clocks_from_dye(raw) if kind == "dye" else clocks_from_response(raw)
    typical = 0.0 if clocks is None else np.median(clocks.photons[raw.totals > 0])
    if clocks is None or typical < _LEAST_PHOTONS:
        raise FlimfuseError(
            f"The reference has about {typical:.0f} photons of signal a pixel, and needs at least "
            f"{_LEAST_PHOTONS}: light the whole array, or expose for longer."
        )
    working = clocks.photons >= np.clip(_LEAST_PHOTONS, 0.01 * typical, 0.1 * typical)

    progress("Measuring dark counts and bin widths", 0.5)
    dark_counts, hot, pooled = clocks.hot_counts, clocks.hot_counts > 0, [raw.pooled]
    if dark is not None:
        totals = dark.counts[..., raw.first : raw.stop].sum(axis=-1, dtype=np.float64).ravel()
        dark_counts, hot = dark_levels(arrivals(totals, dark.readouts), working)
        dark_counts /= raw.counted_share
        pooled.append(dark.counts.sum(axis=(0, 1), dtype=np.float64))
    calibration = SpadCalibration(
        conditions=dict(conditions or {}),
        bin_width_ns=reference.bin_width_ns,
        period_ns=reference.period_ns,
        dead=~working.reshape(raw.shape),
        hot=hot.reshape(raw.shape),
        dark_counts=dark_counts.reshape(raw.shape),
        dark_exposure_ms=(dark or reference).exposure_ms,
        skew_ns=(clocks.skew_ns * working).reshape(raw.shape),
        time_scale=np.where(working, clocks.time_scale, 1).reshape(raw.shape),
        pivot_ns=clocks.centre_ns,
        bin_widths=bin_width_pattern(pooled, *raw.counted_bins),
        window_start_ns=raw.window_ns[0],
        window_stop_ns=raw.window_ns[1],
        irf=np.ones(1),
        irf_step_ns=clocks.sigma_ns,
        irf_start_ns=clocks.centre_ns,
    )
    progress("Measuring the instrument response", 0.7)
    calibration = _with_response(calibration, reference, raw, clocks)
    progress("Measuring the instrument response", 1.0)
    return calibration if lifetime_ns is None else _rescaled(calibration, lifetime_ns)


def _check(reference: Cube, dark: Cube | None, kind: str, lifetime_ns: float | None) -> None:
    if kind not in KINDS:
        raise FlimfuseError(f"There is no kind of reference {kind!r}; choose from {', '.join(KINDS)}.")
    if lifetime_ns is not None and not (kind == "dye" and 0 < lifetime_ns < math.inf):
        raise FlimfuseError("lifetime_ns must be the positive lifetime of a reference of the kind 'dye'.")
    if not isinstance(reference, Cube) or not isinstance(dark, Cube | None):
        raise FlimfuseError("The reference and the dark run must each be a Cube, such as read_cube gives.")
    if dark is None:
        return
    if dark.counts.shape != reference.counts.shape:
        raise FlimfuseError(
            f"The dark run is {shape_text(dark.counts.shape)} "
            f"but the reference is {shape_text(reference.counts.shape)}."
        )
    if not np.allclose(
        [dark.bin_width_ns, dark.period_ns], [reference.bin_width_ns, reference.period_ns], 1e-4, 0
    ):
        raise FlimfuseError("The dark run and the reference differ in bin width or laser period.")
    if shows_pulse(dark):
        raise FlimfuseError(
            "The dark run holds a decay: block the light, and check that the two are not swapped."
        )


def shows_pulse(cube: Cube) -> bool:
    """Whether some sixteenth of a cube's bins is far brighter than is usual for those that count."""
    pooled = cube.counts.sum(axis=(0, 1), dtype=np.float64)
    lit = np.flatnonzero(pooled)
    if len(lit) == 0:
        return False
    parts = [part for part in np.array_split(pooled[lit[0] : lit[-1] + 1], 16) if len(part)]
    levels = np.array([part.mean() for part in parts]) * len(parts[0])
    usual = np.percentile(levels, 60)
    return bool(levels.max() > 1.5 * usual + 5 * math.sqrt(usual) + 5)


def _sensor(cube: Cube, calibration: SpadCalibration | None) -> Sensor:
    return Sensor(
        cube.counts, cube.bin_width_ns, cube.period_ns, None, calibration, cube.exposure_ms, cube.readouts
    )


def _with_response(
    calibration: SpadCalibration, reference: Cube, raw: Sensor, clocks: Clocks
) -> SpadCalibration:
    """Sum the pixels in common time, and read the response and the window from that sum."""
    sensor, step = _sensor(reference, calibration), reference.bin_width_ns
    pixels = np.flatnonzero(sensor.working & ~(calibration.hot.ravel() & (calibration.hot.mean() < 0.5)))
    edges = step * np.arange(raw.first, raw.stop + 1)
    counts, cover = aligned_sum(sensor, pixels, edges, np.zeros(len(pixels)))
    skewed = bool(np.std(clocks.skew_ns[pixels]) > step)
    start, stop = safe_window(raw, clocks.centre_ns, clocks.sigma_ns, skewed)
    trusted = (edges[:-1] > start - step / 2) & (edges[1:] < stop + step / 2)
    lifetime = math.nan
    if math.isnan(clocks.lifetime_ns):
        rate = counts / np.maximum(cover, 0.05)
        response = measured_response(rate[trusted], step, reference.period_ns)
        response = replace(response, start_ns=response.start_ns + edges[:-1][trusted][0])
        predicted = cover * np.median(rate[trusted])
    else:
        response, lifetime, predicted = response_behind(
            counts, cover, edges, trusted, clocks, reference.period_ns
        )
    first, last = counting_window(counts, predicted, trusted)
    return replace(
        calibration,
        irf=response.weights,
        irf_step_ns=response.step_ns,
        irf_start_ns=response.start_ns,
        window_start_ns=edges[first],
        window_stop_ns=edges[last],
        lifetime_ns=lifetime,
    )


def _rescaled(calibration: SpadCalibration, lifetime_ns: float) -> SpadCalibration:
    """The same with common time stretched about the pivot, so that the dye has its known lifetime."""
    factor, pivot = lifetime_ns / calibration.lifetime_ns, calibration.pivot_ns
    if abs(factor - 1) > _WORST_LIFETIME_ERROR:
        raise FlimfuseError(
            f"The dye measures {calibration.lifetime_ns:.3g} ns, far from the {lifetime_ns:g} ns given: "
            "check the dye, the bin width and the laser period."
        )
    return replace(
        calibration,
        time_scale=calibration.time_scale * factor,
        irf_step_ns=calibration.irf_step_ns * factor,
        irf_start_ns=pivot + factor * (calibration.irf_start_ns - pivot),
        window_start_ns=pivot + factor * (calibration.window_start_ns - pivot),
        window_stop_ns=pivot + factor * (calibration.window_stop_ns - pivot),
        lifetime_ns=lifetime_ns,
    )
