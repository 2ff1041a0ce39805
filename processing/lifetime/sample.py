"""The sample of pixels from which shared values are found: how it is picked, and what it is fitted with."""

from collections.abc import Callable

import numpy as np

from flimfuse.processing.lifetime.instrument import (
    RESHAPING,
    SPREAD,
    Instrument,
)
from flimfuse.processing.lifetime.pixels import Pixels, fit_gathered, fit_pixels
from flimfuse.processing.lifetime.tables import LOG_STEP, Table, make_table, normalised


def sampler(pixels: np.ndarray, totals: np.ndarray, group: int) -> Callable[[int], np.ndarray]:
    """Picks about so many groups of neighbours, in no pattern over the image, and more often bright ones."""
    groups = pixels[: len(pixels) // group * group].reshape(-1, group)
    weight = np.sqrt(totals[pixels]) if group == 1 else np.ones(len(groups))
    chance = np.arange(len(groups)) * 0.6180339887498949
    rank = (chance - np.floor(chance)) * weight.sum() / weight
    return lambda size: (groups if len(groups) <= size else groups[rank < size]).ravel()


def spread_tables(instrument: Instrument) -> tuple[Table, np.ndarray]:
    """The table with lifetimes spread in each row, and its derivatives by the response's width and tail."""
    layout, values, lifetimes = instrument.layout, instrument.values, instrument.lifetimes_ns
    shares = np.concatenate([instrument.shares, instrument.reshaped_shares], axis=1)
    if values[SPREAD]:
        logs = LOG_STEP * np.arange(len(lifetimes))
        mixing = np.exp(-((logs[:, None] - logs) ** 2) / (2 * values[SPREAD]))
        shares = (mixing / mixing.sum(axis=1, keepdims=True) @ shares.swapaxes(0, 1)).swapaxes(0, 1)
    shapes = normalised(shares, layout)
    extra = ((shapes[:, 3:] - shapes[:, 1:2]) / RESHAPING).astype(np.float32, order="C")
    return make_table(shares[:, :3], instrument.nudge_ns, layout), extra


def fit_groups(instrument: Instrument, table: Table, pixels: np.ndarray, group: int) -> Pixels:
    """Fit the sums of consecutive runs of ``group`` pixels."""
    if group == 1:
        return fit_pixels(instrument, table, pixels)
    layout, runs = instrument.layout, np.arange(0, len(pixels), group)
    counts, cover = instrument.sensor.gather(pixels, layout.edges_ns, exact=layout.exact)
    terms = np.add.reduceat(instrument.background_terms(pixels), runs)
    counts, cover = np.add.reduceat(counts, runs), np.add.reduceat(cover, runs) / np.float32(group)
    return fit_gathered(instrument, table, counts, cover, terms, np.zeros(len(runs)))
