"""Two exponentials in each pixel, with lifetimes that are its own or shared by the image."""

from dataclasses import replace

import numpy as np

from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.double_scoring import solve_double
from flimfuse.processing.lifetime.instrument import AFTERPULSING, Instrument
from flimfuse.processing.lifetime.pixels import Pixels, fit_gathered
from flimfuse.processing.lifetime.pooled_pair import Pair
from flimfuse.processing.lifetime.result import Maps
from flimfuse.processing.lifetime.tables import LOG_STEP, make_table

NAMES = (
    "lifetime",
    "amplitude_lifetime",
    "short_lifetime",
    "long_lifetime",
    "short_fraction",
    "short_photon_fraction",
    "fret_efficiency",
)
_FRACTIONS = np.linspace(1, 0, 41)
_LOG_PRIOR = 0.7
_UNITS = np.array([1, LOG_STEP, LOG_STEP])
_SAMPLE = 1000


def shared_lifetimes(instrument: Instrument, found: Pixels, pair: Pair, donor_ns: float | None) -> Maps:
    """Fit only the two amplitudes. The errors include those of the shared lifetimes."""
    layout, nudge = instrument.layout, instrument.nudge_ns
    short, long = layout.shares(np.exp(pair.values[1:]), pair.response, (-nudge, 0.0, nudge))
    table = make_table(long + _FRACTIONS[:, None, None] * (short - long), nudge, layout)
    # The one background term of this instrument is each pixel's own background.
    known = replace(instrument, values=np.append([1, 0, 0], instrument.values[3:]), background_std=0.0)
    terms = np.zeros_like(found.terms)
    terms[:, 0] = _background(instrument, found, pair)
    fits = fit_gathered(known, table, found.counts, found.cover, terms, found.delays_ns).fits
    found.fits[:, scoring.CHI_SQUARE] = fits[:, scoring.CHI_SQUARE]
    values, covariance = np.tile(pair.values, (len(fits), 1)), np.tile(pair.covariance, (len(fits), 1, 1))
    values[:, 0] = 1 - fits[:, scoring.ROW] / (len(_FRACTIONS) - 1)
    covariance[:, 0, 0] += np.minimum(fits[:, scoring.ROW_VARIANCE] / (len(_FRACTIONS) - 1) ** 2, 1)
    return _maps(values, covariance, donor_ns)


def own_lifetimes(instrument: Instrument, found: Pixels, pair: Pair, donor_ns: float | None) -> Maps:
    """Fit both amplitudes and both lifetimes, under a wide log-normal prior about the image's lifetimes."""
    values, information, found.fits[:, scoring.CHI_SQUARE] = _solve(instrument, found, pair)
    covariance = np.linalg.inv(information[:, :4, :4])[:, 1:, 1:] * _UNITS * _UNITS[:, None]
    return _maps(values, covariance, donor_ns)


def with_own_background(instrument: Instrument, found: Pixels, pair: Pair) -> Pair:
    """Refit the background while each pixel keeps its own lifetimes.

    If these differ, the pooled decay holds more than two exponentials, and its fit takes the excess for
    background.
    """
    totals = found.terms[:, AFTERPULSING]
    sample = found[np.argsort(-totals, kind="stable")[:_SAMPLE]]
    sample, totals = sample[~sample.hot], sample.terms[~sample.hot, AFTERPULSING]
    for _ in range(4 if len(totals) > 1 else 0):
        _, system, _ = _solve(instrument, sample, pair)
        known = system[:, 4, None, :4] @ np.linalg.solve(system[:, :4, :4], system[:, :4, 4:])
        information, score = (system[:, 4, 4:] - known[:, 0]).T
        if abs(score @ totals) <= 4 * np.sqrt(abs(information @ totals**2)):
            break
        least = -np.max(sample.usual_background(instrument) / totals)
        extra = pair.extra_background + (score @ totals) / (information @ totals**2)
        pair = replace(pair, extra_background=max(extra, least))
    return pair


def _solve(instrument: Instrument, found: Pixels, pair: Pair) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``solve_double``, with log lifetimes for rows."""
    layout, origin = instrument.layout, np.array([0, *np.log(instrument.lifetimes_ns[[0, 0]])])
    shares = np.ascontiguousarray(layout.shares(instrument.lifetimes_ns, pair.response)[:, 0])
    steady, centre = _background(instrument, found, pair), (pair.values - origin) / _UNITS
    values, information, chi_square = solve_double(
        found.counts, found.cover, shares, steady, layout.flat, centre, _LOG_PRIOR / LOG_STEP
    )
    return origin + _UNITS * values, information, chi_square


def _background(instrument: Instrument, found: Pixels, pair: Pair) -> np.ndarray:
    return np.maximum(
        found.usual_background(instrument) + pair.extra_background * found.terms[:, AFTERPULSING], 0
    )


def _derived(values: np.ndarray, donor_ns: float | None) -> np.ndarray:
    """The maps of ``NAMES`` from the short component's share f of photons and the log lifetimes.

    Amplitudes are proportional to f / τ₁ and (1 - f) / τ₂. The FRET efficiency is 1 - τ_amplitude / τ_donor.
    """
    share, short, long = values[:, 0], np.exp(values[:, 1]), np.exp(values[:, 2])
    by_amplitude = 1 / (share / short + (1 - share) / long)
    efficiency = 1 - by_amplitude / (long if donor_ns is None else donor_ns)
    by_intensity = share * short + (1 - share) * long
    return np.array(
        [by_intensity, by_amplitude, short, long, by_amplitude * share / short, share, efficiency]
    )


def _maps(values: np.ndarray, covariance: np.ndarray, donor_ns: float | None) -> Maps:
    maps = _derived(values, donor_ns)
    gradients = np.stack(
        [(_derived(values + step, donor_ns) - maps) / 1e-7 for step in 1e-7 * np.eye(3)], axis=-1
    )
    errors = np.sqrt(np.abs(np.einsum("mpi,pij,mpj->mp", gradients, covariance, gradients)))
    return {name: (value, error) for name, value, error in zip(NAMES, maps, errors, strict=True)}
