"""One Newton step on what pixels share, from a sample of them that each keep their own lifetime."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.core.parallel import in_blocks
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
    DARK,
    SHIFT,
    SPREAD,
    STEADY,
    TAIL,
    WIDTH,
    Instrument,
)
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.rules import Rules, scatter
from flimfuse.processing.lifetime.sample import fit_groups, spread_tables
from flimfuse.processing.lifetime.tables import LOG_STEP, Table

_BLOCK = 1664


@dataclass(frozen=True, eq=False)
class Step:
    """``change`` is the step's size in units of what matters. ``shortfall`` is the factor by which the sample
    must grow before the shared values' error is slight, on its own or beside a pixel's."""

    instrument: Instrument
    change: float
    shortfall: float = 0.0


def newton_step(instrument: Instrument, rules: Rules, sample: np.ndarray, group: int, warm: bool) -> Step:
    """Step from the sums of runs of ``group`` pixels. Only a ``warm`` step trusts slight scatter."""
    table, extra = spread_tables(instrument)

    def examine(part: slice) -> tuple[Pixels, np.ndarray]:
        found = fit_groups(instrument, table, sample[part.start * group : part.stop * group], group)
        ordinary = (found.fits[:, scoring.ROW] < len(table.planes) - 2) & ~found.hot
        found = found[ordinary] if 0.5 <= ordinary.mean() < 1 else found
        return found, _evidence(instrument, table, extra, found)

    parts = in_blocks(examine, len(sample) // group, _BLOCK)
    evidence, terms = (
        np.concatenate([part[1] for part in parts]),
        np.concatenate([part[0].terms for part in parts]),
    )
    skew, background_std = _scatters(instrument, evidence, terms, warm) if group == 1 else (0.0, 0.0)
    sigma = instrument.sigma_ns
    if skew > 0.6 * sigma and not instrument.skew_ns:
        return Step(_with_skew(instrument, skew), math.inf)
    system = _system(varying(varying(evidence, BY_BACKGROUND, background_std), BY_DELAY, skew), terms)
    blur = math.sqrt(parts[0][0].fits[:, scoring.DELAY_VARIANCE].mean())
    if blur > 0.5 * sigma:
        # A faint pixel's clock lines its noise up into a spike on the rise, which would pass for a faster
        # decay on more background. So those are judged without the rise.
        reach = min(4 * blur + 2 * sigma, instrument.layout.span_ns / 10)
        clear = np.abs(instrument.layout.times_ns - instrument.centre_ns) > reach
        trimmed = (
            replace(found, counts=found.counts * clear, cover=found.cover * clear) for found, _ in parts
        )
        evidence = np.concatenate([_evidence(instrument, table, extra, found) for found in trimmed])
        later = _system(varying(evidence, BY_BACKGROUND, background_std), terms)
        of_decay = np.isin(np.arange(7), [STEADY, AFTERPULSING, DARK, SPREAD])
        system[of_decay] = later[of_decay]
        system[:, :-1] *= of_decay == of_decay[:, None]
    typical = terms.mean(axis=0)
    values, covariance = rules.step(instrument, system, typical)
    moved = values - instrument.values
    matters = [
        (typical @ moved[:SHIFT]) / (0.01 * typical[AFTERPULSING]),
        moved[SHIFT] / (0.15 * sigma),
        moved[SPREAD] / 0.05,
        moved[WIDTH] / 0.08,
        moved[TAIL] / 0.3,
        (skew - instrument.skew_ns) / (0.15 * max(skew, sigma)),
    ]
    updated, some = instrument.updated(values, covariance, skew, background_std), parts[0][0][::8]
    own = some.fits[:, scoring.ROW_VARIANCE]
    shortfall = (some.row_variance(updated) - own) / np.maximum(own / 30**2, (0.0025 / LOG_STEP) ** 2)
    return Step(updated, float(np.abs(matters).max()), float(np.sort(shortfall)[3 * len(own) // 4]))


def _evidence(instrument: Instrument, table: Table, extra: np.ndarray, found: Pixels) -> np.ndarray:
    """The pixels' evidence, with scores referred to the shared background and delay instead of their own."""
    evidence = found.evidence(table, instrument.layout.flat, extra)
    own = found.fits[:, scoring.BACKGROUND] - instrument.background(found.terms)
    for j, offset in ((BY_BACKGROUND, own), (BY_DELAY, found.delays_ns)):
        if offset.any():
            evidence[:, :, -1] += evidence[:, :, j] * offset[:, None]
    return evidence


def _scatters(
    instrument: Instrument, evidence: np.ndarray, terms: np.ndarray, warm: bool
) -> tuple[float, float]:
    """The rms between pixels of delay and of background, beyond what their decays' shapes can explain."""
    any_shape = varying(np.ascontiguousarray(evidence[:, :3, [0, 1, 2, -1]]), BY_CURVATURE, ANY_CURVATURE)
    least, std = (0.1 if warm else 0.6) * instrument.sigma_ns, instrument.background_std
    least += 0.5 * instrument.values[SPREAD] * instrument.sigma_ns  # mixtures that differ move the rise too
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
