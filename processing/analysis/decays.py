"""The photons of chosen SPAD pixels on one clock, and one exponential fitted to their sum."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from flimfuse.core.cube import Cube
from flimfuse.core.decay import Response, bin_shares
from flimfuse.core.job import Calibrations
from flimfuse.core.settings import Recipe
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.tables import lifetime_grid, safe_window
from flimfuse.processing.pipeline import fit_cube

_BINS = 96


@dataclass(frozen=True, eq=False)
class Decay:
    """Counts, and the mean counts of the fit. ``lifetime_std`` is photon noise alone.

    ``chi_square`` is reduced. With many photons it rises above 1 wherever lifetimes are mixed.
    """

    times_ns: np.ndarray
    counts: np.ndarray
    fitted: np.ndarray
    lifetime: float
    lifetime_std: float
    chi_square: float

    @property
    def residuals(self) -> np.ndarray:
        """In standard errors."""
        return (self.counts - self.fitted) / np.sqrt(np.maximum(self.fitted, 0.5))


class FittedShot:
    """A cube with the response, backgrounds and clocks that the pipeline's own fit finds for it."""

    def __init__(self, cube: Cube, calibrations: Calibrations, recipe: Recipe) -> None:
        self.cube, self.calibrations = cube, calibrations
        self.recipe = Recipe(exclude_bins=recipe.exclude_bins)
        self.fit = fit_cube(cube, calibrations, self.recipe)
        self.sensor: Sensor | None = None
        if cube.gate_ns is None and self.fit.response:
            timing = cube.bin_width_ns, cube.period_ns
            self.sensor = Sensor(
                cube.counts, *timing, recipe.exclude_bins, calibrations.spad, cube.exposure_ms, cube.readouts
            )
            self.sensor.weigh(np.ones(cube.counts.shape[-1]))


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
    if not (first.sensor and first.fit.response):
        return _gated(parts)
    edges = _edges(first.sensor, first.fit.response, bool(np.nanmax(np.abs(first.fit.skew_ns))))
    counts, light, steady = np.zeros((3, len(edges) - 1))
    for shot, pixels in parts:
        assert shot.sensor
        gathered, cover = shot.sensor.gather(pixels, edges, shot.fit.skew_ns.take(pixels).astype(float))
        counts += gathered.sum(axis=0, dtype=float)
        light += shot.fit.photons.take(pixels) @ cover
        steady += shot.fit.background.take(pixels) @ cover * np.diff(edges) / shot.cube.period_ns
    return _fit(first.sensor, first.fit.response, edges, counts, light, steady)


def _edges(sensor: Sensor, response: Response, skewed: bool) -> np.ndarray:
    start, stop = sensor.window_ns
    if skewed and sensor.calibration is None:
        peak = response.start_ns + response.step_ns * int(np.argmax(response.weights))
        start, stop = safe_window(sensor, peak, sensor.bin_width_ns)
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
    live = light > 0
    counts, steady = counts[live], steady[live] + 1e-9

    def shape(log_lifetime: float) -> np.ndarray:
        shares = (light * bin_shares(math.exp(log_lifetime), edges, response, sensor.period_ns)[0])[live]
        return shares / (shares.sum() + 1e-300)

    def signal(log_lifetime: float) -> np.ndarray:
        unit, amplitude = shape(log_lifetime), max(counts.sum() - steady.sum(), 1.0)
        for _ in range(12):
            amplitude *= np.sum(counts * unit / (amplitude * unit + steady))
        return amplitude * unit

    def cost(log_lifetime: float) -> float:
        mean = signal(log_lifetime) + steady
        return float(np.sum(mean - counts * np.log(mean)))

    best = minimize_scalar(cost, bounds=np.log(lifetime_grid(sensor)[[0, -1]]), method="bounded").x
    decay = signal(best)
    mean = decay + steady
    slopes = np.array([decay.sum() * (shape(best + 1e-3) - shape(best - 1e-3)) / 2e-3, decay])
    variance = np.linalg.pinv(slopes / mean @ slopes.T)[0, 0]
    misfit = np.sum((counts - mean) ** 2 / (mean + 0.5)) / max(np.sum(mean / (mean + 0.5)) - 2, 1)
    times = (edges[:-1] + np.diff(edges) / 2)[live]
    return Decay(times, counts, mean, math.exp(best), math.exp(best) * math.sqrt(variance), float(misfit))


def _gated(parts: list[tuple[FittedShot, np.ndarray]]) -> Decay:
    """A gated sensor's summed gates and their lifetime. Its fit gives no curve."""
    first = parts[0][0]
    counts = sum(
        shot.cube.counts.reshape(-1, len(first.cube.times_ns))[pixels].sum(axis=0, dtype=np.uint64)
        for shot, pixels in parts
    )
    cube = Cube(
        np.reshape(counts, (1, 1, -1)),
        first.cube.bin_width_ns,
        first.cube.period_ns,
        gate_ns=first.cube.gate_ns,
    )
    fit = fit_cube(cube, first.calibrations, first.recipe)
    figures = fit.lifetime.item(), fit.lifetime_std.item(), fit.chi_square.item()
    return Decay(
        first.cube.times_ns, cube.counts[0, 0].astype(float), np.full(np.shape(counts), np.nan), *figures
    )
