"""The photons of chosen SPAD pixels on one clock, and one exponential fitted to their sum."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from flimfuse.core.cube import Cube
from flimfuse.core.decay import DecayCurve, Response
from flimfuse.core.job import Calibrations
from flimfuse.core.settings import Recipe
from flimfuse.processing.lifetime.binning import Binning, safe_window
from flimfuse.processing.lifetime.response import peak_of
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.window import included_bins
from flimfuse.processing.pipeline import fit_cube

_BINS = 96


@dataclass(frozen=True, eq=False)
class Decay(DecayCurve):
    """With the one exponential that was fitted. ``lifetime_std`` is photon noise alone.

    ``chi_square`` is reduced. With many photons it rises above 1 wherever lifetimes are mixed.
    """

    lifetime: float
    lifetime_std: float
    chi_square: float


class FittedShot:
    """A cube with the response, backgrounds and clocks that the pipeline's own fit finds for it."""

    def __init__(self, cube: Cube, calibrations: Calibrations, recipe: Recipe) -> None:
        self.cube, self.calibrations = cube, calibrations
        self.recipe = Recipe(exclude_bins=recipe.exclude_bins, reverse_time=recipe.reverse_time)
        self.fit = fit_cube(cube, calibrations, self.recipe)
        self.sensor: Sensor | None = None
        if self.fit.response:
            counts, included = cube.counts, included_bins(cube.counts.shape[-1], recipe.exclude_bins)
            if recipe.reverse_time:
                counts, included = np.ascontiguousarray(counts[..., ::-1]), included[::-1]
            known = calibrations.spad, cube.exposure_ms, cube.readouts, cube.gate_ns or 0.0
            self.sensor = Sensor(counts, cube.bin_width_ns, cube.period_ns, included, *known)


def pooled_decay(shots: list[FittedShot], chosen: np.ndarray) -> Decay | None:
    """The decay of the pixels that ``chosen`` marks, with the shots' rows stacked. None if all are dark."""
    parts = [
        (shot, np.flatnonzero(part & np.isfinite(shot.fit.lifetime)))
        for shot, part in zip(shots, np.split(chosen, len(shots)), strict=True)
    ]
    parts = [(shot, pixels) for shot, pixels in parts if len(pixels)]
    if not parts:
        return None
    first = parts[0][0]
    assert first.sensor and first.fit.response
    edges = _edges(
        first.sensor, first.fit.response, first.sensor.gate_ns == 0 and np.nanstd(first.fit.skew_ns) > 0
    )
    counts, light, steady = np.zeros((3, len(edges) - 1))
    for shot, pixels in parts:
        assert shot.sensor
        late = 0.0 if shot.sensor.gate_ns else shot.fit.skew_ns.take(pixels)  # Gates cannot be shared out.
        gathered, cover = shot.sensor.gather(pixels, edges, late)
        counts += gathered.sum(axis=0, dtype=float)
        light += shot.fit.photons.take(pixels) @ cover
        steady += shot.fit.background.take(pixels) @ cover * np.diff(edges) / shot.cube.period_ns
    return _fit(first.sensor, first.fit.response, edges, counts, light, steady)


def _edges(sensor: Sensor, response: Response, skewed: bool) -> np.ndarray:
    centre, sigma = (response.step_ns * bins for bins in peak_of(response.weights))
    start, stop = safe_window(sensor, response.start_ns + centre, sigma, skewed)
    if sensor.calibration is None:
        start = sensor.bin_width_ns * round(start / sensor.bin_width_ns)
    bins = round((stop - start) / sensor.bin_width_ns)
    return start + sensor.bin_width_ns * np.arange(0, bins + 1, math.ceil(bins / _BINS), dtype=float)


def _fit(
    sensor: Sensor,
    response: Response,
    edges: np.ndarray,
    counts: np.ndarray,
    light: np.ndarray,
    steady: np.ndarray,
) -> Decay:
    """Poisson maximum likelihood for a · light · shares(τ) + steady. ``light`` is how live each bin was."""
    binning, live = Binning(edges, sensor.bin_width_ns, sensor.period_ns, sensor.gate_ns > 0), light > 0
    counts, steady = counts[live], steady[live] + 1e-9

    def shape(log_lifetime: float) -> np.ndarray:
        shares = (light * binning.shares(np.exp([log_lifetime]), response)[0])[live]
        return shares / (shares.sum() + 1e-300)

    def signal(log_lifetime: float) -> np.ndarray:
        unit, amplitude = shape(log_lifetime), max(counts.sum() - steady.sum(), 1.0)
        for _ in range(12):
            amplitude *= np.sum(counts * unit / (amplitude * unit + steady))
        return amplitude * unit

    def cost(log_lifetime: float) -> float:
        mean = signal(log_lifetime) + steady
        return float(np.sum(mean - counts * np.log(mean)))

    best = minimize_scalar(cost, bounds=np.log(binning.lifetimes_ns[[0, -1]]), method="bounded").x
    decay = signal(best)
    mean = decay + steady
    slopes = np.array([decay.sum() * (shape(best + 1e-3) - shape(best - 1e-3)) / 2e-3, decay])
    variance = np.linalg.pinv(slopes / mean @ slopes.T)[0, 0]
    misfit = np.sum((counts - mean) ** 2 / (mean + 0.5)) / max(np.sum(mean / (mean + 0.5)) - 2, 1)
    times = binning.times_ns[live]
    return Decay(times, counts, mean, math.exp(best), math.exp(best) * math.sqrt(variance), float(misfit))
