"""Estimating what pixels share, by maximising the likelihood of a sample that each keep their own lifetime."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.first_guess import Guess
from flimfuse.processing.lifetime.information import marginalised, shared_information
from flimfuse.processing.lifetime.instrument import (
    AFTERPULSING,
    DARK,
    RESHAPING,
    SHIFT,
    SPREAD,
    STEADY,
    TAIL,
    WIDTH,
    Instrument,
)
from flimfuse.processing.lifetime.kernels import in_blocks
from flimfuse.processing.lifetime.pixels import Pixels, fit_gathered, fit_pixels
from flimfuse.processing.lifetime.rules import Rules, scatter
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.tables import LOG_STEP, Table, make_table, normalised

_FIRST_SAMPLE, _LAST_SAMPLE = 384, 3072
_ENOUGH_PHOTONS = 25
_MOST_STEPS = 16


def fit_instrument(sensor: Sensor, guess: Guess, lit: np.ndarray, align_irf: bool) -> Instrument:
    """Take Newton steps on a small sample of the pixels ``lit``, and the last ones on a larger."""
    rules = Rules(sensor, guess.family, align_irf)
    values = rules.usual.copy()
    values[[AFTERPULSING, SHIFT]] = guess.background_share, guess.shift_ns * align_irf
    if sensor.calibration is not None and abs(guess.shift_ns) < guess.family.sigma_ns:
        values[SHIFT] = 0
    if values[DARK]:
        values[AFTERPULSING] = min(guess.background_share, 0.02)
    instrument = Instrument(sensor, guess.family, values)

    # Faint pixels say little one by one, so they are left out, or summed if there are no others.
    totals = sensor.totals[lit]
    bright = lit[totals >= _ENOUGH_PHOTONS]
    group = 1
    if totals[totals >= _ENOUGH_PHOTONS].sum() < 0.5 * totals.sum():
        bright = np.flatnonzero(sensor.working)
        group = min(len(bright), math.ceil(4 * _ENOUGH_PHOTONS / sensor.totals[bright].mean()))

    size, change = _FIRST_SAMPLE, math.inf
    sample_of = _sampler(bright, sensor.totals, group)
    sample = sample_of(size)
    for done in range(_MOST_STEPS):
        instrument, change = _step(instrument, rules, sample, group, change < 20)
        if size == _LAST_SAMPLE and change < 2:
            break
        if len(sample) + group > len(bright):
            if done and change < 0.5:
                break
        elif change < 3 or done >= _MOST_STEPS - 4:
            size, sample = _LAST_SAMPLE, sample_of(_LAST_SAMPLE)
    return instrument


def _sampler(pixels: np.ndarray, totals: np.ndarray, group: int) -> Callable[[int], np.ndarray]:
    """Picks about so many groups of neighbours, spread over the image in no pattern, and more often bright."""
    groups = pixels[: len(pixels) // group * group].reshape(-1, group)
    weight = np.sqrt(totals[pixels]) if group == 1 else np.ones(len(groups))
    chance = np.arange(len(groups)) * 0.6180339887498949
    rank = (chance - np.floor(chance)) * weight.sum() / weight
    return lambda size: (groups if len(groups) <= size else groups[rank < size]).ravel()


def _step(
    instrument: Instrument, rules: Rules, sample: np.ndarray, group: int, warm: bool
) -> tuple[Instrument, float]:
    """One Newton step, and its size relative to what is negligible. Only a ``warm`` one trusts slight scatter."""
    table, extra = _tables(instrument)

    def examine(part: slice) -> tuple[np.ndarray, np.ndarray]:
        found = _fit_groups(instrument, table, sample[part], group)
        evidence = shared_information(
            found.counts, found.cover, table.planes, extra, instrument.layout.flat, found.fits[:, :5].copy()
        )
        # Refer the scores to the shared background and delay, from each pixel's own.
        own = found.fits[:, scoring.BACKGROUND] - instrument.background(found.terms)
        evidence[:, :, -1] += evidence[:, :, 0] * own[:, None] + evidence[:, :, 1] * found.delays_ns[:, None]
        rows = found.fits[:, scoring.ROW]
        usable = (rows < len(table.planes) - 2) & ~found.hot
        if usable.mean() < 0.5:
            usable[:] = True
        return evidence[usable], found.terms[usable]

    evidence, terms = map(np.concatenate, zip(*in_blocks(examine, len(sample), 1664 * group), strict=True))

    def spread_out(information: np.ndarray, *variances: tuple[int, float]) -> np.ndarray:
        for j, variance in variances:
            if variance:
                information = marginalised(information, j, np.full(len(information), variance))
        return information

    skew, background_std, sigma = instrument.skew_ns, instrument.background_std, instrument.sigma_ns
    if group == 1:
        any_shape = spread_out(evidence, (2, 1e4))
        skew = scatter(spread_out(any_shape, (0, background_std**2)), 1, skew, (0.1 if warm else 0.6) * sigma)
        skew = min(skew, instrument.layout.span_ns / 8)
        if skew > 0.6 * sigma and not instrument.skew_ns:
            return _with_skew(instrument, skew), math.inf
        if warm:
            background_std = scatter(spread_out(any_shape, (1, skew**2)), 0, background_std, 0.5)
    evidence = spread_out(evidence, (0, background_std**2), (1, skew**2))

    # From (background, delay, curvature, width, tail) in each pixel to the shared parameters.
    size = evidence.shape[1] + 2
    system = np.zeros((7, 8))
    columns = [*range(SHIFT, size), -1]
    system[:SHIFT, :SHIFT] = np.einsum("ps,pt->st", terms * evidence[:, :1, 0], terms)
    system[:SHIFT, columns] = np.einsum("ps,pt->st", terms, evidence[:, 0, 1:])
    system[SHIFT:size, :SHIFT] = system[:SHIFT, SHIFT:size].T
    system[SHIFT:size, columns] = evidence.sum(axis=0)[1:, 1:]
    system[SPREAD] /= 2 * LOG_STEP**2
    system[:, SPREAD] /= 2 * LOG_STEP**2

    values, covariance = rules.step(instrument, system[:, :-1], system[:, -1], terms.mean(axis=0))
    moved = values - instrument.values
    photons = terms[:, AFTERPULSING].mean()
    matters = [
        (terms.mean(axis=0) @ moved[STEADY : DARK + 1]) / (0.01 * photons),
        moved[SHIFT] / (0.15 * sigma),
        moved[SPREAD] / 0.05,
        moved[WIDTH] / 0.08,
        moved[TAIL] / 0.3,
        (skew - instrument.skew_ns) / (0.15 * max(skew, sigma)),
    ]
    updated = instrument.updated(values, covariance, skew, background_std)
    return updated, float(np.abs(matters).max())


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
