"""Estimating what pixels share, by maximising the likelihood of a sample of them."""

import math

import numpy as np

from flimfuse.processing.lifetime.first_guess import Guess
from flimfuse.processing.lifetime.instrument import (
    AFTERPULSING,
    DARK,
    SHIFT,
    Instrument,
)
from flimfuse.processing.lifetime.pooled_step import newton_step
from flimfuse.processing.lifetime.rules import Rules
from flimfuse.processing.lifetime.sample import sampler
from flimfuse.processing.lifetime.sensor import Sensor

_FIRST_SAMPLE, _USUAL_SAMPLE, _LARGEST_SAMPLE = 384, 3072, 32768
_ENOUGH_PHOTONS = 25
_FEW_PHOTONS = 10_000
_MOST_STEPS = 16


def fit_instrument(sensor: Sensor, guess: Guess, lit: np.ndarray, align_irf: bool) -> Instrument:
    """Take Newton steps on a small sample of the pixels ``lit``, and the last ones on a larger."""
    rules = Rules(sensor, guess.family, align_irf)
    values = rules.usual.copy()
    values[[AFTERPULSING, SHIFT]] = guess.background_share, guess.shift_ns * align_irf
    if sensor.calibration is not None and abs(guess.shift_ns) < guess.family.sigma_ns:
        values[SHIFT] = 0
    if values[DARK] or sensor.totals.sum() < _FEW_PHOTONS:
        values[AFTERPULSING] = min(guess.background_share, 0.02)
    instrument = Instrument(sensor, guess.family, values)

    # Faint pixels say little one by one, so they are left out, or summed if there are no others.
    totals = sensor.totals[lit]
    bright = lit[totals >= _ENOUGH_PHOTONS]
    group = 1
    if totals[totals >= _ENOUGH_PHOTONS].sum() < 0.5 * totals.sum():
        bright = np.flatnonzero(sensor.working)
        group = min(len(bright), math.ceil(4 * _ENOUGH_PHOTONS / sensor.totals[bright].mean()))

    sample_of = sampler(bright, sensor.totals, group)
    size, change = _FIRST_SAMPLE, math.inf
    for done in range(_MOST_STEPS):
        step = newton_step(instrument, rules, sample_of(size), group, change < 20)
        instrument, change = step.instrument, step.change
        # The clocks of a SPAD array limit its accuracy sooner, so its sample grows less readily.
        patience = 1 if instrument.layout.exact else 8
        wanted = min(size * step.shortfall / patience, _LARGEST_SAMPLE)
        if size >= len(bright) // group:
            if done and change < (0.5 if size == _FIRST_SAMPLE else 2):
                break
        elif size == _FIRST_SAMPLE:
            if change < (3 if instrument.skew_ns else 12) or done >= _MOST_STEPS - 4:
                size = _USUAL_SAMPLE
        elif change < 2:
            if wanted < 2 * size:
                break
            size = int(min(2.5 * wanted, _LARGEST_SAMPLE))
    return instrument
