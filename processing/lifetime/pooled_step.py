"""One Newton step on what pixels share, from a sample of them that each keep their own lifetime."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.information import (
    ANY_CURVATURE,
    BY_BACKGROUND,
    BY_CURVATURE,
    BY_DELAY,
    varying,
)
from flimfuse.processing.lifetime.instrument import (
    AFTERPULSING,
    RESHAPING,
    SHIFT,
    SPREAD,
    TAIL,
    WIDTH,
    Instrument,
)
from flimfuse.processing.lifetime.kernels import in_blocks
from flimfuse.processing.lifetime.pixels import Pixels, fit_gathered, fit_pixels
from flimfuse.processing.lifetime.rules import Rules, scatter
from flimfuse.processing.lifetime.tables import LOG_STEP, Table, make_table, normalised

_BLOCK = 1664


@dataclass(frozen=True, eq=False)
class Step:
    """``change`` is the step's size in units of what matters. ``shortfall`` is the factor by which the sample must
    grow before the shared values' error is slight, on its own or beside a pixel's."""

    instrument: Instrument
    change: float
    shortfall: float = 0.0


def newton_step(instrument: Instrument, rules: Rules, sample: np.ndarray, group: int, warm: bool) -> Step:
    """Step from the sums of runs of ``group`` pixels. Only a ``warm`` step trusts slight scatter between them."""
    table, extra = _tables(instrument)
    parts = in_blocks(
        lambda part: _examine(instrument, table, extra, sample, group, part), len(sample) // group, _BLOCK
    )
    evidence, terms = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
    skew, background_std = _scatters(instrument, evidence, terms, warm) if group == 1 else (0.0, 0.0)
    sigma = instrument.sigma_ns
    if skew > 0.6 * sigma and not instrument.skew_ns:
        return Step(_with_skew(instrument, skew), math.inf)
    evidence = varying(varying(evidence, BY_BACKGROUND, background_std), BY_DELAY, skew)
    typical = terms.mean(axis=0)
    values, covariance = rules.step(instrument, _system(evidence, terms), typical)
    moved = values - instrument.values
    matters = [
        (typical @ moved[:SHIFT]) / (0.01 * typical[AFTERPULSING]),
        moved[SHIFT] / (0.15 * sigma),
        moved[SPREAD] / 0.05,
        moved[WIDTH] / 0.08,
        moved[TAIL] / 0.3,
        (skew - instrument.skew_ns) / (0.15 * max(skew, sigma)),
    ]
    updated, some = instrument.updated(values, covariance, skew, background_std), parts[0][2][::8]
    own = some.fits[:, scoring.ROW_VARIANCE]
    shortfall = (some.row_variance(updated) - own) / np.maximum(own / 30**2, (0.0025 / LOG_STEP) ** 2)
    return Step(updated, float(np.abs(matters).max()), float(np.sort(shortfall)[3 * len(own) // 4]))


def _examine(
    instrument: Instrument, table: Table, extra: np.ndarray, sample: np.ndarray, group: int, part: slice
) -> tuple[np.ndarray, np.ndarray, Pixels]:
    """The evidence and background terms of the ordinary pixels in a part of the sample, and all its fits."""
    found = _fit_groups(instrument, table, sample[part.start * group : part.stop * group], group)
    evidence = found.evidence(table, instrument.layout.flat, extra)
    # Refer the scores to the shared background and delay, from each pixel's own.
    own = found.fits[:, scoring.BACKGROUND] - instrument.background(found.terms)
    for j, offset in ((BY_BACKGROUND, own), (BY_DELAY, found.delays_ns)):
        if offset.any():
            evidence[:, :, -1] += evidence[:, :, j] * offset[:, None]
    ordinary = (found.fits[:, scoring.ROW] < len(table.planes) - 2) & ~found.hot
    kept = np.flatnonzero(ordinary | (ordinary.mean() < 0.5))
    return evidence.take(kept, axis=0), found.terms.take(kept, axis=0), found


def _scatters(
    instrument: Instrument, evidence: np.ndarray, terms: np.ndarray, warm: bool
) -> tuple[float, float]:
    """The rms between pixels of delay and of background, beyond what their decays' shapes can explain."""
    any_shape = varying(np.ascontiguousarray(evidence[:, :3, [0, 1, 2, -1]]), BY_CURVATURE, ANY_CURVATURE)
    least, std = (0.1 if warm else 0.6) * instrument.sigma_ns, instrument.background_std
    skew = scatter(varying(any_shape, BY_BACKGROUND, std), BY_DELAY, instrument.skew_ns, least)
    skew = min(skew, instrument.layout.span_ns / 8)
    if warm:
        beyond = varying(varying(any_shape, BY_DELAY, skew), BY_BACKGROUND, instrument.mistakable(terms))
        # A background is never negative, so it cannot scatter by much more than its mean.
        std = min(scatter(beyond, BY_BACKGROUND, std, 0.5), instrument.background(terms).mean())
    return skew, std


def _system(evidence: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """From each pixel's (background, delay, curvature, width, tail) to the shared information and score."""
    size = evidence.shape[1] + 2
    system, columns = np.zeros((7, 8)), [*range(SHIFT, size), -1]
    system[:SHIFT, :SHIFT] = np.einsum("ps,pt->st", terms * evidence[:, :1, 0], terms)
    system[:SHIFT, columns] = np.einsum("ps,pt->st", terms, evidence[:, 0, 1:])
    system[SHIFT:size, :SHIFT] = system[:SHIFT, SHIFT:size].T
    system[SHIFT:size, columns] = evidence.sum(axis=0)[1:, 1:]
    system[SPREAD] /= 2 * LOG_STEP**2
    system[:, SPREAD] /= 2 * LOG_STEP**2
    return system


def _with_skew(instrument: Instrument, skew_ns: float) -> Instrument:
    """A fresh start once skew is found: much of the pooled rise was skew, and not the response."""
    values, family = instrument.values.copy(), instrument.family
    values[[WIDTH, TAIL]] = 0 if family.measured else math.log(0.4), 0
    return replace(instrument, values=values, skew_ns=skew_ns)


def _tables(instrument: Instrument) -> tuple[Table, np.ndarray]:
    """The table with lifetimes spread within each row, and its derivatives by the response's width and tail."""
    layout, values, lifetimes = instrument.layout, instrument.values, instrument.lifetimes_ns
    shares = np.concatenate([instrument.shares, instrument.reshaped_shares], axis=1)
    if values[SPREAD]:
        logs = LOG_STEP * np.arange(len(lifetimes))
        mixing = np.exp(-((logs[:, None] - logs) ** 2) / (2 * values[SPREAD]))
        shares = np.tensordot(mixing / mixing.sum(axis=1, keepdims=True), shares, 1)
    shapes = normalised(shares, layout)
    extra = np.float32((shapes[:, 3:] - shapes[:, 1:2]) / RESHAPING)
    return make_table(shares[:, :3], instrument.nudge_ns, layout), extra


def _fit_groups(instrument: Instrument, table: Table, pixels: np.ndarray, group: int) -> Pixels:
    """Fit the sums of consecutive runs of ``group`` pixels."""
    if group == 1:
        return fit_pixels(instrument, table, pixels)
    layout, runs = instrument.layout, np.arange(0, len(pixels), group)
    counts, cover = instrument.sensor.gather(pixels, layout.edges_ns, exact=layout.exact)
    terms = np.add.reduceat(instrument.background_terms(pixels), runs)
    counts, cover = np.add.reduceat(counts, runs), np.add.reduceat(cover, runs) / np.float32(group)
    return fit_gathered(instrument, table, counts, cover, terms, np.zeros(len(runs)))
