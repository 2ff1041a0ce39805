"""Finding the instrument from one cube: a first guess, the pixels' clocks, and the simplest fit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.processing.lifetime import refusals
from flimfuse.processing.lifetime.binning import plan_bins
from flimfuse.processing.lifetime.first_guess import Guess, counted_decay, first_guess
from flimfuse.processing.lifetime.groups import Groups, grouped
from flimfuse.processing.lifetime.instrument import (
    AFTERPULSING,
    DARK,
    FLAT,
    SHARED,
    SHIFT,
    STEADY,
    TAIL,
    WIDTH,
    Instrument,
)
from flimfuse.processing.lifetime.pixels import Pixels, read_pixels
from flimfuse.processing.lifetime.priors import Prior, usual_prior
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.shared import SharedFit, fit_shared
from flimfuse.processing.lifetime.skew import find_delays, mostly_bright, skew_of

_MOST_COMPONENTS = 5
_EVIDENCE = 10.0  # the deviance that a richer model must save, beyond 2 for each value that it adds
_SLIGHT_MISFIT, _CLEAR_MISFIT = 1e-5, 1e-4  # deviance per count: the decays are off by 0.3%, and by 1%
_SLOW = 0.6  # of the period: a slower component beside others may be stray light
_SPLIT = 0.6  # in log lifetime: how far beyond the known components a new one is sought
_SLIGHT_HOT_SHARE = 1e-3  # of the counts, which hot pixels may hold without spoiling the background
_WIDENED = 1.3  # times a measured response's rise, beyond the error of measuring one
_GATE_JITTER_NS = 0.3  # between the pixels of a gated array, which have no calibration
_SKEW_SHARE = 0.4  # of a pooled rise that skew has widened, at which the response's own width is sought


@dataclass(frozen=True)
class Model:
    """What the caller fixes: the fewest and most components, their lifetimes, and the response's place."""

    align_irf: bool = True
    fewest: int = 1
    most: int = _MOST_COMPONENTS
    lifetimes_ns: tuple[float, float] | None = None

    def prior(self, pixels: Pixels, groups: Groups) -> Prior:
        prior = usual_prior(pixels.sensor, groups, pixels.instrument, self.align_irf)
        return prior if self.lifetimes_ns is None else prior.fixing(self.lifetimes_ns)


def search(sensor: Sensor, response: Response | None, model: Model) -> Pixels | None:
    """The pixels under the instrument that fits them. None if the cube shows no decay."""
    pooled = counted_decay(sensor)
    guess = first_guess(sensor, response, pooled)
    if guess is None or not sensor.working.any():
        return None
    refusals.refuse_several_pulses(sensor, pooled)
    blind = guess if response is None else first_guess(sensor, None, pooled) or guess
    refusals.refuse_reversed(sensor, pooled, blind)
    if response is not None:
        refusals.refuse_dye_as_irf(sensor, pooled, response)

    pixels = _on_common_clock(sensor, guess, blind, model)
    before, (pixels, misfit) = pixels.background.hot, _fitted(pixels, model)
    if sensor.overhangs and pixels.instrument.mean_ns > pixels.instrument.binning.span_ns:
        return None  # The edges of the pixels' windows, in the dark.
    # The first guess may have put pixels in the wrong group, or missed hot ones.
    counts, found = pixels.survey.counts, pixels.instrument
    if misfit > _CLEAR_MISFIT or counts @ (pixels.background.hot ^ before) > _SLIGHT_HOT_SHARE * counts.sum():
        pixels, _ = _fitted(pixels, model, _with_components(found, found, max(len(found.fractions) - 1, 1)))
    return pixels


def read(sensor: Sensor, instrument: Instrument) -> Pixels:
    """The pixels under a known instrument, each on the common clock."""
    return read_pixels(sensor, instrument, find_delays(sensor, instrument) if instrument.skew_ns else None)


def _on_common_clock(sensor: Sensor, guess: Guess, blind: Guess, model: Model) -> Pixels:
    """The pixels under the first guess. ``blind`` is the one made with no response, as wide as the rise."""
    instrument = _guessed(sensor, guess, model)
    if sensor.gate_ns or sensor.calibration is not None:
        return read_pixels(sensor, replace(instrument, jitter_ns=_GATE_JITTER_NS * bool(sensor.gate_ns)))
    widened = guess is blind or blind.family.edge_ns > _WIDENED * guess.family.edge_ns
    pixels = read_pixels(sensor, _guessed(sensor, blind, model) if widened else instrument)
    skew, edge = skew_of(pixels, widened), pixels.instrument.edge_ns
    if skew < edge / 2:  # which a first-order term in each pixel's fit takes care of
        return read_pixels(sensor, replace(instrument, jitter_ns=skew)) if skew or widened else pixels
    values, lined_up = instrument.values.copy(), mostly_bright(sensor, instrument)
    values[SHIFT] = pixels.instrument.centre_ns - guess.family.centre_ns
    if guess is blind and lined_up:
        values[WIDTH] = math.log(_SKEW_SHARE)
    return _aligned(
        sensor, replace(instrument, values=values, skew_ns=max(skew, edge), lined_up=lined_up), model
    )


def simplest_fit(groups: Groups, start: Instrument, prior: Prior, model: Model) -> SharedFit:
    """Add components for as long as each saves enough deviance. Stray light may then replace the slowest."""
    counts = groups.counts.sum()
    price = _EVIDENCE + 2 * len(groups.counts) + _SLIGHT_MISFIT * counts

    def fit(like: Instrument, count: int, stray: bool = False) -> SharedFit:
        return fit_shared(groups, _with_components(start, like, count), prior, stray)

    best = fit(start, int(np.clip(len(start.fractions), model.fewest, model.most)))
    while best.deviance > best.freedom + price / 2 and len(best.instrument.fractions) < model.most:
        richer = fit(best.instrument, len(best.instrument.fractions) + 1)
        if richer.deviance > best.deviance - price * richer.dispersion:
            break
        best = richer
    found, misfit = best.instrument, price + _CLEAR_MISFIT * counts
    slow = np.count_nonzero(found.components_ns[model.fewest :] > _SLOW * start.binning.period_ns)
    if len(groups.counts) > 1 and (slow or best.deviance > best.freedom + misfit):
        kept = len(found.fractions) - slow
        faster = replace(found, values=found.values[: SHARED + kept], fractions=np.full(kept, 1 / kept))
        lit = fit(faster, kept, stray=True)
        if lit.deviance < (
            best.deviance + price * best.dispersion * slow
            if slow
            else (best.deviance + best.freedom) / 2 - misfit
        ):
            return lit
    return best


def _with_components(start: Instrument, like: Instrument, count: int) -> Instrument:
    """The start, with so many lifetimes: those of ``like``, or more or fewer spread over and beyond them."""
    logs = like.values[SHARED:]
    if count != len(logs):
        middle = math.log(like.mean_ns)
        ends = max(logs[0], middle - 2) - _SPLIT, min(logs[-1], middle + 1) + _SPLIT / 2
        logs = np.linspace(*ends, count) if count > 1 else np.array([middle])
    return replace(start, values=np.append(start.values[:SHARED], logs), fractions=np.full(count, 1 / count))


def _guessed(sensor: Sensor, guess: Guess, model: Model) -> Instrument:
    family, values = guess.family, np.append(np.zeros(SHARED), math.log(guess.lifetime_ns))
    if not family.measured:
        values[[SHIFT, TAIL, FLAT]] = guess.shift_ns, 0.05 * (not sensor.gate_ns), 0.02
    elif model.align_irf and abs(guess.shift_ns) > family.edge_ns / 2:
        values[SHIFT] = guess.shift_ns
    known, usual = sensor.calibration, np.median(sensor.totals[sensor.working]) + 0.1
    values[[STEADY, AFTERPULSING]] = np.clip(guess.background_share, 0.01, 0.1) * usual / 2, 0.005
    if known is not None:
        values[DARK] = np.nan_to_num(sensor.exposure_ms / known.dark_exposure_ms, nan=1e-3)
    binning = plan_bins(sensor, family.centre_ns + values[SHIFT], family.sigma_ns)
    return Instrument(
        binning, _mean_cover(sensor, binning.edges_ns), family, values, np.zeros((8, 8)), np.ones(1)
    )


def _mean_cover(sensor: Sensor, edges_ns: np.ndarray, delays_ns: np.ndarray | None = None) -> np.ndarray:
    some = np.flatnonzero(sensor.working)[:: 1 + sensor.size // 1000]
    return sensor.readout(some, edges_ns, None if delays_ns is None else delays_ns[some]).cover.mean(axis=0)


def _fitted(pixels: Pixels, model: Model, start: Instrument | None = None) -> tuple[Pixels, float]:
    """The pixels under the instrument that fits their groups, and its deviance per count beyond noise."""
    hot = pixels.background.hot
    groups = grouped(pixels, hot if hot.mean() < 0.25 else None)
    if not len(groups.counts):
        return pixels, 0.0
    fit = simplest_fit(groups, start or pixels.instrument, model.prior(pixels, groups), model)
    return replace(pixels, instrument=fit.instrument), (
        fit.deviance - 2 * abs(fit.freedom)
    ) / groups.counts.sum()


def _aligned(sensor: Sensor, instrument: Instrument, model: Model) -> Pixels:
    """Line the pixels' rises up, fit the sharper response that this shows, and line them up by that."""
    for final in (False, True):
        delays = find_delays(sensor, instrument)
        binning = plan_bins(sensor, instrument.centre_ns, instrument.sigma_ns, skewed=True)
        instrument = replace(instrument, binning=binning, cover=_mean_cover(sensor, binning.edges_ns, delays))
        pixels = read_pixels(sensor, instrument, delays)
        if not final:
            instrument = _fitted(pixels, replace(model, most=model.fewest))[0].instrument
            jitter = (
                instrument.edge_ns / 2 if instrument.lined_up else min(instrument.edge_ns, instrument.skew_ns)
            )
            instrument = replace(instrument, jitter_ns=jitter)
    return pixels
