"""The few merged bins that pixels are fitted on: narrow at the pulse, and wider along the decay."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flimfuse.core.decay import Response, arrival_cdf
from flimfuse.processing.lifetime.sensor import Sensor

BINS = 32  # keep all but about 1% of what a histogram says of its lifetime
LOG_STEP = 0.125  # between tabulated lifetimes, over which a parabola follows a decay's shape
_RISE_SIGMAS = 2.5  # before its centre, at which a pulse begins
_MOST_CUTS = 12  # edges that may be spent on the ends of excluded ranges
_SAFE_SIGMAS = 3.5  # before the pulse: a real array's windows open little sooner
_UNSAFE_START, _UNSAFE_END = 0.06, 0.04  # of the window: how far it moves with a pixel's clock


@dataclass(frozen=True, eq=False)
class Binning:
    """``BINS`` bins in common time. The cube's own are ``step_ns`` apart, and may be ``gated``."""

    edges_ns: np.ndarray
    step_ns: float
    period_ns: float
    gated: bool

    @cached_property
    def flat(self) -> np.ndarray:
        """Each bin's share of a period, and so of steady light."""
        return (np.diff(self.edges_ns) / self.period_ns).astype(np.float32)

    @property
    def times_ns(self) -> np.ndarray:
        return (self.edges_ns[1:] + self.edges_ns[:-1]) / 2

    @property
    def span_ns(self) -> float:
        return min(self.period_ns, self.edges_ns[-1] - self.edges_ns[0])

    @cached_property
    def lifetimes_ns(self) -> np.ndarray:
        """All that can be fitted: ``LOG_STEP`` apart, from a quarter of a bin to four times the window."""
        shortest = min(self.step_ns / 4, self.span_ns / 100)
        rows = math.ceil(math.log(4 * self.span_ns / shortest) / LOG_STEP) + 1
        return shortest * np.exp(LOG_STEP * np.arange(rows))

    def shares(self, lifetimes_ns: np.ndarray, response: Response, delay_ns: float = 0.0) -> np.ndarray:
        """The share of a period's photons in each bin, as (lifetime, bin)."""
        if not self.gated:
            arrived = arrival_cdf(lifetimes_ns, self.edges_ns - delay_ns, response, self.period_ns)
            return np.maximum(np.diff(arrived), 0)
        # Gates sample the decay behind the gate's profile at n points, which spread as far as a bin that is
        # √(n² − 1) steps wide.
        widths = np.diff(self.edges_ns)
        half = np.sqrt(np.maximum(widths**2 - self.step_ns**2, (self.step_ns / 100) ** 2)) / 2
        times = np.append(self.times_ns - half, self.times_ns + half) - delay_ns
        before, after = np.split(arrival_cdf(lifetimes_ns, times, response, self.period_ns), 2, axis=1)
        return np.maximum(after - before, 0) * widths / (2 * half)


def safe_window(sensor: Sensor, centre_ns: float, sigma_ns: float, skewed: bool) -> tuple[float, float]:
    """The window less both its ends if it moves with each pixel's clock, since some may not count there."""
    start, stop = sensor.window_ns
    if sensor.calibration is not None or not (skewed or sensor.overhangs):
        return start, stop
    span, lead = min(sensor.period_ns, stop - start), (centre_ns - start) % sensor.period_ns
    if lead < span / 3:
        safe = max(_SAFE_SIGMAS * sigma_ns, 0 if sensor.overhangs else _UNSAFE_START * span)
        start += max(0.0, lead - safe)
    return start, stop - _UNSAFE_END * span


def plan_bins(sensor: Sensor, centre_ns: float, sigma_ns: float, skewed: bool = False) -> Binning:
    """Bins for a pulse at ``centre_ns``. Without a calibration, their edges are among the cube's own."""
    step, period, own = sensor.bin_width_ns, sensor.period_ns, sensor.calibration is None
    start, stop = safe_window(sensor, centre_ns, sigma_ns, skewed)
    first, size = round(start / step), max(round((stop - start) / step), 1)
    grid = step * (first + np.arange(size + 1)) if own else np.linspace(start, stop, size + 1)
    live = sensor.live.take(first + np.arange(size), mode="clip") | (not own)
    cuts = np.flatnonzero(np.diff(live))[:_MOST_CUTS] + 1

    # A bin is as wide as the pulse plus its distance from it, up to a fifth of the window.
    span = min(period, stop - start)
    since = (grid[:-1] + step / 2 - centre_ns + _RISE_SIGMAS * sigma_ns) % period
    distance = np.minimum(np.maximum(since - 2 * _RISE_SIGMAS * sigma_ns, 0), 3 * (period - since))
    density = (live + 1e-6) / (max(2 * sigma_ns, span / 100) + np.minimum(distance, span / 5))
    count = BINS - len(cuts)
    for _ in range(4):  # No bin can be narrower than the cube's.
        density = np.minimum(density * count / density.sum(), 1)
    total = np.append(0, np.cumsum(density))
    edges = np.searchsorted(total, np.linspace(0, total[-1], count + 1) - 1e-9)
    edges = np.arange(size + 1) if size <= BINS else np.union1d(edges.clip(0, size), cuts)
    return Binning(grid[np.pad(edges, (0, BINS + 1 - len(edges)), "edge")], step, period, sensor.gate_ns > 0)
