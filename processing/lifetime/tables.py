"""The few wide bins that pixels are fitted on, and the decay shapes tabulated on them."""

import math
from dataclasses import dataclass

import numpy as np

from flimfuse.core.decay import Response, arrival_cdf
from flimfuse.processing.lifetime.sensor import Sensor

BINS = 32
LOG_STEP = 0.125
SHAPE, SLOPE, CURVE, SHIFT, SHIFT_CURVE = range(5)
"""The planes of a table: a shape, its two derivatives along the rows, and its two by delay."""


@dataclass(frozen=True, eq=False)
class Layout:
    """``BINS`` bins in common time, narrow at the pulse and wider along the decay.

    If ``exact``, their edges are the cube's own. ``merge`` sums the pieces between ``cuts_ns`` into bins,
    less the excluded pieces. ``flat`` is each bin's share of a period, and ``delays_ns`` its time since the
    rise.
    """

    edges_ns: np.ndarray
    cuts_ns: np.ndarray
    merge: np.ndarray
    flat: np.ndarray
    times_ns: np.ndarray
    delays_ns: np.ndarray
    span_ns: float
    period_ns: float
    exact: bool

    def shares(self, lifetimes_ns: np.ndarray, response: Response, delays_ns: tuple = (0.0,)) -> np.ndarray:
        """The share of a period's photons in each bin, as (lifetime, delay of the response, bin)."""
        times = self.cuts_ns - np.array(delays_ns)[:, None]
        total = arrival_cdf(lifetimes_ns, times.ravel(), response, self.period_ns).reshape(-1, *times.shape)
        return (np.maximum(np.diff(total), 0).swapaxes(0, 1) @ self.merge).swapaxes(0, 1)


def safe_window(sensor: Sensor, centre_ns: float, sigma_ns: float) -> tuple[float, float]:
    """The window less both its ends, where some pixels may not count, as it can move with a clock."""
    start, stop = sensor.window_ns
    span, lead = min(sensor.period_ns, stop - start), (centre_ns - start) % sensor.period_ns
    if lead < 0.3 * span:
        start += max(0.0, lead - max(4 * sigma_ns, 0.06 * span))
    return start, stop - 0.04 * span


def plan_layout(sensor: Sensor, centre_ns: float, sigma_ns: float, skewed: bool) -> Layout:
    """Bins for a pulse at ``centre_ns``. ``skewed`` pixels have clocks that are not yet known."""
    step, period = sensor.bin_width_ns, sensor.period_ns
    exact = sensor.calibration is None and not skewed
    start, stop = sensor.window_ns
    span = min(period, stop - start)
    if skewed and sensor.calibration is None:
        start, stop = safe_window(sensor, centre_ns, sigma_ns)
    grid = np.linspace(start, stop, max(round((stop - start) / step), 1) + 1)
    delays = (grid[:-1] + step / 2 - centre_ns + 2.5 * sigma_ns) % period
    distance = np.minimum(np.maximum(delays - 4 * sigma_ns, 0), 3 * (period - delays))
    widths = max(2.5 * sigma_ns, span / 100) + np.minimum(distance, span / 5)
    live = sensor.live[slice(*sensor.counted_bins)] if exact else np.ones(len(delays), bool)
    density = live / widths
    for _ in range(4):  # No bin can be narrower than the cube's.
        density = np.minimum(density * BINS / density.sum(), 1)
    total = np.append(0, np.cumsum(density))
    edges = np.searchsorted(total, np.linspace(0, total[-1], BINS + 1) - 1e-6)
    if len(delays) <= BINS:
        edges = np.minimum(np.arange(BINS + 1), len(delays))
    cuts = np.union1d(edges, np.flatnonzero(np.diff(live)) + 1)
    merge = (np.searchsorted(edges, cuts[:-1], side="right")[:, None] == np.arange(1, BINS + 1)) * 1.0
    merge *= live[cuts[:-1], None]
    lengths = np.diff(grid[cuts])
    flat = lengths @ merge
    times = np.where(flat > 0, lengths * (grid[cuts[:-1]] + lengths / 2) @ merge / (flat + 1e-300), start)
    since = (times - centre_ns + 3 * sigma_ns + step) % period
    return Layout(
        grid[edges], grid[cuts], merge, (flat / period).astype(np.float32), times, since, span, period, exact
    )


@dataclass(frozen=True, eq=False)
class Table:
    """Decay shapes that lengthen from row to row, as float32 (row, plane, bin), each summing to one.

    ``seen`` is the share of a row's photons that the bins hold. The mean of ``probe`` over a row's photons is
    its entry in ``probe_means``, which gives a fit its start.
    """

    planes: np.ndarray
    seen: np.ndarray
    probe: np.ndarray
    probe_means: np.ndarray

    def at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shapes (pixel, bin) at fractional rows, and their slopes."""
        nearest = np.clip(np.rint(rows), 1, len(self.planes) - 2).astype(np.intp)
        shape, slope, curve = (self.planes[nearest, plane] for plane in (SHAPE, SLOPE, CURVE))
        past = (rows - nearest)[:, None]
        return np.maximum(shape + past * (slope + past / 2 * curve), 0), slope + past * curve


def make_table(shares: np.ndarray, nudge_ns: float, layout: Layout) -> Table:
    """A table from (row, 3, bin) shares at the delays ``-nudge_ns``, 0 and ``nudge_ns``."""
    early, shape, late = np.moveaxis(normalised(shares, layout), 1, 0)
    planes = np.zeros((len(shape), 5, BINS), np.float32)
    planes[:, SHAPE] = shape
    planes[1:-1, SLOPE] = (shape[2:] - shape[:-2]) / 2
    planes[1:-1, CURVE] = np.diff(shape, 2, axis=0)
    planes[:, SHIFT] = (late - early) / (2 * nudge_ns)
    planes[:, SHIFT_CURVE] = (late - 2 * shape + early) / nudge_ns**2
    probe = -np.expm1(-4 * layout.delays_ns / layout.span_ns)
    means = np.minimum.accumulate((shape @ probe)[::-1])[::-1].copy()
    return Table(planes, shares[:, 1].sum(axis=-1), probe.astype(np.float32), means)


def normalised(shares: np.ndarray, layout: Layout) -> np.ndarray:
    """Shapes that sum to one, even for a decay that has ended before the first bin."""
    shares = shares + 1e-12 * layout.flat
    return shares / shares.sum(axis=-1, keepdims=True)


def lifetime_grid(sensor: Sensor) -> np.ndarray:
    """Lifetimes ``LOG_STEP`` apart, from a quarter of a bin to four times the window."""
    span = min(sensor.period_ns, sensor.window_ns[1] - sensor.window_ns[0])
    shortest = min(sensor.bin_width_ns / 4, span / 100)
    return shortest * np.exp(LOG_STEP * np.arange(math.ceil(math.log(4 * span / shortest) / LOG_STEP) + 1))
