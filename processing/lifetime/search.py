"""Finding the instrument from one cube: a first guess, the pixels' clocks, and the simplest fit."""

import math
from dataclasses import replace

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.processing.lifetime import refusals, skew
from flimfuse.processing.lifetime.binning import plan_bins
from flimfuse.processing.lifetime.components import Assumptions, fitted
from flimfuse.processing.lifetime.first_guess import Guess, counted_decay, first_guess
from flimfuse.processing.lifetime.groups import group_sums
from flimfuse.processing.lifetime.instrument import DARK, SHIFT, WIDTH, Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.response import under_skew
from flimfuse.processing.lifetime.sensor import Sensor

_SLIGHT_HOT_SHARE = 1e-3  # of the counts, which hot pixels may hold without spoiling the background
_WIDENED = 1.3  # times a measured response's rise, beyond the error of measuring one
_GATE_JITTER_NS = 0.3  # between the pixels of a gated array, which have no calibration
_SKEW_SHARE = 0.4  # of a pooled rise that skew has widened, at which the response's own width is sought


def search(sensor: Sensor, response: Response | None, model: Assumptions) -> Pixels | None:
    """The pixels under the instrument that fits them. None if the cube shows no decay."""
    pooled = counted_decay(sensor)
    guess = first_guess(sensor, response, pooled)
    if guess is None or not sensor.working.any():
        return None
    blind = guess if response is None else first_guess(sensor, None, pooled) or guess
    refusals.refuse_several_pulses(sensor, pooled)
    refusals.refuse_reversed(sensor, pooled, blind)
    if response is not None:
        refusals.refuse_dye_as_irf(sensor, pooled, response)

    first = _on_common_clock(sensor, guess, blind, model)
    pixels, poor = fitted(first, group_sums(first), first.instrument, model)
    counts, found = pixels.survey.counts, pixels.instrument
    if sensor.overhangs and found.mean_ns > found.binning.span_ns:
        return None  # These are the edges of the pixels' windows, in the dark.
    # The first guess may have put pixels in the wrong group, or missed hot ones.
    if poor or counts @ (pixels.background.hot ^ first.background.hot) > _SLIGHT_HOT_SHARE * counts.sum():
        return fitted(pixels, group_sums(pixels), found, model)[0]
    return pixels


def _on_common_clock(sensor: Sensor, guess: Guess, blind: Guess, model: Assumptions) -> Pixels:
    """The pixels under the first guess. ``blind`` is the one made with no response, as wide as the rise."""
    instrument = _guessed(sensor, guess, model)
    if sensor.gate_ns or sensor.calibration is not None:
        return Pixels(sensor, replace(instrument, jitter_ns=_GATE_JITTER_NS * bool(sensor.gate_ns)))
    wider = blind.family.edge_ns > _WIDENED * guess.family.edge_ns
    pixels = Pixels(sensor, _guessed(sensor, blind, model) if wider else instrument)
    rms, edge = skew.skew_of(pixels, wider or guess is blind), pixels.instrument.edge_ns
    if rms < edge / 2:  # which a first-order term in each pixel's fit takes care of
        return Pixels(sensor, replace(instrument, jitter_ns=rms)) if rms or wider else pixels

    # Line the pixels' rises up, fit the sharper response that this shows, and line them up by that.
    values, lined_up = instrument.values.copy(), skew.mostly_bright(sensor, instrument)
    values[SHIFT] = pixels.instrument.centre_ns - guess.family.centre_ns
    values[WIDTH] = math.log(_SKEW_SHARE) if guess is blind and lined_up else 0
    family = under_skew(instrument.family, max(rms, edge), lined_up)
    start = replace(instrument, family=family, values=values, skew_ns=max(rms, edge), lined_up=lined_up)
    pixels = _aligned(sensor, start)
    found = fitted(pixels, group_sums(pixels), pixels.instrument, replace(model, most=model.fewest))[0]
    edge = found.instrument.edge_ns
    return _aligned(sensor, replace(found.instrument, jitter_ns=edge / 2 if lined_up else min(edge, rms)))


def _aligned(sensor: Sensor, instrument: Instrument) -> Pixels:
    delays = skew.find_delays(sensor, instrument)
    binning = plan_bins(sensor, instrument.centre_ns, instrument.sigma_ns, skewed=True)
    cover = sensor.mean_cover(binning.edges_ns, delays)
    return Pixels(sensor, replace(instrument, binning=binning, cover=cover), delays)


def _guessed(sensor: Sensor, guess: Guess, model: Assumptions) -> Instrument:
    """The start of the fit. Values with bounds start a little way inside them."""
    family, known = guess.family, sensor.calibration
    steady = np.clip(guess.background_share, 0.01, 0.1) * (np.median(sensor.totals[sensor.working]) + 0.1) / 2
    moved = not family.measured or (model.align_irf and abs(guess.shift_ns) > family.edge_ns / 2)
    tail = flat = 0.03 * (not family.measured and not sensor.gate_ns)
    values = np.array([steady, 0.005, 0, guess.shift_ns * moved, 0, tail, flat, math.log(guess.lifetime_ns)])
    if known is not None:
        values[DARK] = np.nan_to_num(sensor.exposure_ms / known.dark_exposure_ms, nan=1e-3)
    binning = plan_bins(sensor, family.centre_ns + values[SHIFT], family.sigma_ns)
    cover, covariance = sensor.mean_cover(binning.edges_ns), np.zeros((len(values), len(values)))
    return Instrument(binning, cover, family, values, covariance, np.ones(1))
