"""Fits of chosen pixels on their own photons alone."""

from typing import NamedTuple

import numpy as np

from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.instrument import LATER, Instrument

BLOCK = 12288
_BACKGROUND_STEPS = 5


class OwnFit(NamedTuple):
    """The maximum-likelihood amplitude and row, with the row's variance and its bias of order 1/N (Cox and
    Snell 1968). The rest concern the background, or else amplitude × delay: how the row follows it, and
    its score and information with the decay profiled out."""

    amplitude: np.ndarray
    row: np.ndarray
    variance: np.ndarray
    bias: np.ndarray
    slope: np.ndarray
    score: np.ndarray
    information: np.ndarray


def fit_own(
    instrument: Instrument,
    counts: np.ndarray,
    cover: np.ndarray,
    chosen: np.ndarray,
    start: tuple[np.ndarray, np.ndarray, np.ndarray],
    by_delay: bool = False,
) -> OwnFit:
    """``start`` is the chosen pixels' photons and rows, and their backgrounds, which stay as they are."""
    table, flat = instrument.table, instrument.binning.flat
    other = table[:, LATER].copy() if by_delay else np.tile(flat, (len(table), 1))
    first = np.maximum(np.array(start, np.float32), np.array([[1e-3], [0], [0]], np.float32))

    def work(part: slice) -> np.ndarray:
        return scoring.maximise(counts, cover, table, flat, other, chosen[part], first[:, part].copy())

    return OwnFit(*np.hstack(in_blocks(work, len(chosen), BLOCK) or [work(slice(0))]))


def own_background(
    instrument: Instrument, counts: np.ndarray, cover: np.ndarray, chosen: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chosen pixels' backgrounds when each is free, from a start at ``level``, and their variances."""
    totals, seen = counts[chosen].sum(axis=1), cover[chosen] @ instrument.binning.flat + 1e-9
    rows = np.full(len(chosen), instrument.row_of(np.array(instrument.mean_ns)))
    for _ in range(_BACKGROUND_STEPS):
        level = level.clip(0.01 * totals / seen, 0.99 * totals / seen)
        fit = fit_own(instrument, counts, cover, chosen, (totals - level * seen, rows, level))
        step = (fit.score / fit.information).clip(-0.7 * level, 0.5 * (totals / seen - level))
        level, rows = level + step, fit.row
    return level, 1 / fit.information
