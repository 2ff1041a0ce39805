"""Fitting a list of pixels against a table: their clocks where those are unknown, and hot pixels."""

import math
from dataclasses import dataclass, fields

import numpy as np

from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.histograms import steepest_rise
from flimfuse.processing.lifetime.information import (
    ANY_CURVATURE,
    BY_BACKGROUND,
    BY_CURVATURE,
    BY_DELAY,
    shared_information,
    varying,
)
from flimfuse.processing.lifetime.instrument import SHIFT, Instrument
from flimfuse.processing.lifetime.tables import BINS, Table

_CLOCK_PASSES = 4
_SEARCH_FROM = 0.7
_HOT_SCORE = 4.0


@dataclass(frozen=True, eq=False)
class Pixels:
    """Pixels on a layout's bins. ``fits`` has the fields of ``scoring``; ``hot`` frees the background."""

    counts: np.ndarray
    cover: np.ndarray
    terms: np.ndarray
    delays_ns: np.ndarray
    fits: np.ndarray
    hot: np.ndarray

    def __getitem__(self, part: slice | np.ndarray) -> "Pixels":
        return Pixels(*(getattr(self, field.name)[part] for field in fields(self)))

    def __setitem__(self, part: slice | np.ndarray, other: "Pixels") -> None:
        """Copy in as much as there is room for: an array may have been made with no bins."""
        for field in fields(self):
            if getattr(self, field.name).size:
                getattr(self, field.name)[part] = getattr(other, field.name)

    @classmethod
    def empty(cls, size: int, bins: int) -> "Pixels":
        counts, cover = np.empty((2, size, bins), np.float32)
        fits = np.empty((scoring.FIELDS, size)).T
        return cls(counts, cover, np.empty((3, size)).T, np.empty(size), fits, np.empty(size, bool))

    def evidence(self, table: Table, flat: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """Their ``shared_information``."""
        fits = np.ascontiguousarray(self.fits[:, : scoring.DELAY_VARIANCE + 1])
        return shared_information(self.counts, self.cover, table.planes, extra, flat, fits)

    def usual_background(self, instrument: Instrument) -> np.ndarray:
        """The shared background, and a hot pixel's own."""
        return np.where(self.hot, self.fits[:, scoring.BACKGROUND], instrument.background(self.terms))

    def row_variance(self, instrument: Instrument) -> np.ndarray:
        """The variance of the fitted row, with that which the shared background and delay add."""
        slopes = np.vstack(
            [
                self.terms.T * (self.fits[:, scoring.ROW_BY_BACKGROUND] * ~self.hot),
                self.fits[:, scoring.ROW_BY_DELAY],
            ]
        )
        shared = instrument.covariance[: SHIFT + 1, : SHIFT + 1]
        return self.fits[:, scoring.ROW_VARIANCE] + np.abs(
            np.einsum("tp,tp->p", np.einsum("st,tp->sp", shared, slopes), slopes)
        )


def fit_pixels(instrument: Instrument, table: Table, pixels: np.ndarray, hot: bool = False) -> Pixels:
    """Gather and fit ``pixels``. With ``hot``, all have a free background."""
    sensor, layout = instrument.sensor, instrument.layout
    terms = instrument.background_terms(pixels)
    delays = _rough_delays(instrument, pixels)
    counts, cover = sensor.gather(pixels, layout.edges_ns, delays, layout.exact)
    found = fit_gathered(instrument, table, counts, cover, terms, delays, hot)

    def refit(moved: np.ndarray) -> None:
        gathered = sensor.gather(pixels[moved], layout.edges_ns, delays[moved])
        found[moved] = fit_gathered(instrument, table, *gathered, terms[moved], delays[moved], hot)

    if instrument.skew_ns >= _SEARCH_FROM * instrument.sigma_ns and found.hot.any():
        # The opening of a hot pixel's window is an edge too, until its dark counts are taken off.
        moving = np.flatnonzero(found.hot)
        delays[moving] = _rough_delays(
            instrument, pixels[moving], found.fits[moving, scoring.BACKGROUND, None]
        )
        refit(moving)
    moving = np.arange(len(pixels))
    for done in range(_CLOCK_PASSES if instrument.skew_ns else 0):
        steps, variances = found.fits[moving, scoring.DELAY], found.fits[moving, scoring.DELAY_VARIANCE]
        # A step that is small beside the rise, or beside its own error, needs no second look.
        slight = np.clip(np.sqrt(variances) / instrument.sigma_ns, 0.35, 0.9) * instrument.sigma_ns
        moving = moving[np.abs(steps) > slight]
        if len(moving) <= (0.02 * len(pixels) if done > 1 else 0):
            break
        delays[moving] += found.fits[moving, scoring.DELAY] * (1.0 if done < 2 else 0.6)
        refit(moving)
    return found


def fit_gathered(
    instrument: Instrument,
    table: Table,
    counts: np.ndarray,
    cover: np.ndarray,
    terms: np.ndarray,
    delays: np.ndarray,
    hot: bool = False,
) -> Pixels:
    """Fit with the shared background, and again with a free one where that is clearly too low."""
    flat, background = instrument.layout.flat, instrument.background(terms)

    def solve(part: np.ndarray | slice, free: bool) -> np.ndarray:
        mean, std = background[part], np.full_like(background[part], instrument.background_std)
        if free:
            std = 3.0 * counts[part].sum(axis=1, dtype=np.float64) / flat.sum() + 1
            mean = std / 10
        out = np.empty((scoring.FIELDS, len(mean)))
        shapes = table.planes, flat, table.probe, table.probe_means
        clocks = delays[part], instrument.skew_ns, instrument.sigma_ns
        scoring.solve(counts[part], cover[part], *shapes, mean, std, *clocks, out)
        return out.T

    fits, is_hot = solve(slice(None), hot), np.full(len(counts), hot)
    found = Pixels(counts, cover, terms, delays, fits, is_hot)
    suspects = np.flatnonzero((fits[:, scoring.EXCESS_SCORE] > _HOT_SCORE) & (fits[:, scoring.EXCESS] > 3))
    if len(suspects) and not hot:
        # A second, slower exponential also asks for background. It is told apart by its curvature.
        evidence = found[suspects].evidence(table, flat, np.empty((len(table.planes), 0, BINS), np.float32))
        evidence = varying(varying(evidence, BY_DELAY, instrument.skew_ns), BY_CURVATURE, ANY_CURVATURE)
        evidence = varying(evidence, BY_BACKGROUND, instrument.mistakable(terms[suspects]) / 2)
        suspects = suspects[evidence[:, 0, -1] > 3 * np.sqrt(np.abs(evidence[:, 0, 0]))]
        fits[suspects], is_hot[suspects] = solve(suspects, True), True
    return found


def _rough_delays(
    instrument: Instrument, pixels: np.ndarray, background: np.ndarray | None = None
) -> np.ndarray:
    """Each pixel's rising edge, if the skew is too large for Newton's method to start from zero."""
    skew, sigma, span = instrument.skew_ns, instrument.sigma_ns, instrument.layout.span_ns
    if skew < _SEARCH_FROM * sigma:
        return np.zeros(len(pixels))
    reach = min(4.5 * skew, span / 3)
    step = max(sigma, reach / 24)
    tried, short = math.ceil(reach / step), max(1, round(2.5 * sigma / step))
    long = max(short, round(0.1 * span / step))
    edges = instrument.centre_ns + step * np.arange(-tried - long, tried + long + 1)
    counts, _ = instrument.sensor.gather_counts(pixels, edges)
    if background is not None:
        counts = np.maximum(counts - background * step / instrument.sensor.period_ns, 0, dtype=np.float32)
    delays = step * np.arange(-tried, tried + 1)
    return (
        delays[0]
        + step * steepest_rise(counts, short, long, (delays / skew).astype(np.float32) ** 2)
        + 0.4 * sigma
    )
