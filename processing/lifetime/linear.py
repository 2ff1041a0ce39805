"""Estimators built on weighted sums of the counts: least squares, centre of mass and the phasor.

They take the background and the clocks from the likelihood fit, and its decay as the variance of the counts.
"""

import numpy as np

from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.instrument import Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.result import Maps
from flimfuse.processing.lifetime.tables import LOG_STEP, SHAPE


def least_squares(instrument: Instrument, found: Pixels) -> Maps:
    """Minimise the sum over the cube's bins of (count - model)², unweighted, with the sandwich error."""
    table, flat = instrument.table, instrument.layout.flat
    mean, _ = _fitted(instrument, found)
    signal = found.counts - found.cover * found.fits[:, scoring.BACKGROUND, None] * flat
    weights = (flat > 0) / np.maximum(flat, 1e-12)
    rows = found.fits[:, scoring.ROW].copy()
    for _ in range(8):
        shape, slope = table.at(rows)
        weighted = weights * found.cover * shape
        norm = _dot(weighted, shape) + 1e-30
        amplitude = np.maximum(_dot(weights * shape, signal) / norm, 1e-3)
        slope -= shape * (_dot(weighted, slope) / norm)[:, None]
        influence = (
            weights * slope / (amplitude * _dot(weights * found.cover * slope, slope) + 1e-30)[:, None]
        )
        rows = np.clip(rows + np.clip(_dot(influence, signal), -3, 3), 0, len(table.planes) - 1)
    return _lifetime(instrument, found, rows, _dot(influence**2, mean))


def centre_of_mass(instrument: Instrument, found: Pixels) -> Maps:
    """The lifetime whose decay has the same mean arrival time, under this response, period and window."""
    table, delays = instrument.table, instrument.layout.delays_ns
    mean, decay = _fitted(instrument, found)
    signal = decay + found.counts - mean
    total = np.maximum(signal.sum(axis=1), 1e-3)
    centre = signal @ delays / total
    curve = np.minimum.accumulate((table.planes[:, SHAPE] @ delays)[::-1])[::-1]
    rows = np.interp(centre, curve, np.arange(len(curve)))
    slope = np.maximum(table.at(rows)[1] @ delays, 1e-9)
    return _lifetime(
        instrument, found, rows, _dot((delays - centre[:, None]) ** 2, mean) / (total * slope) ** 2
    )


def phasor(instrument: Instrument, found: Pixels) -> Maps:
    """g + is = Σ n exp(iωt) / Σ n at the laser's frequency, divided by the same for the response.

    One exponential lies at 1 / (1 - iωτ). The fitted one stands in for the parts of the period that were not
    measured. The phase lifetime is s / (ωg), and the modulation lifetime sqrt(1 / (g² + s²) - 1) / ω.
    """
    layout, response, rows = instrument.layout, instrument.response, found.fits[:, scoring.ROW]
    omega = 2 * np.pi / layout.period_ns
    centres = response.start_ns + response.step_ns * (np.arange(len(response.weights)) + 0.5)
    reference = np.average(np.exp(1j * omega * centres), weights=response.weights)
    reference *= np.sinc(response.step_ns / layout.period_ns)
    waves = np.exp(1j * omega * layout.times_ns) * np.sinc(layout.flat) / reference
    once = np.clip(
        (layout.edges_ns[0] + layout.period_ns - layout.edges_ns[:-1]) / (np.diff(layout.edges_ns) + 1e-12),
        0,
        1,
    )

    mean, _ = _fitted(instrument, found)
    seen = np.interp(rows, np.arange(len(instrument.table.seen)), instrument.table.seen)
    fitted = found.fits[:, scoring.AMPLITUDE] / (seen + 1e-12)
    residuals = (found.counts - mean) * once
    total = np.maximum(fitted + residuals.sum(axis=1), 1e-3)
    point = (fitted / (1 - 1j * omega * instrument.lifetime_at(rows)) + residuals @ waves) / total
    influence = (waves - point[:, None]) * once / total[:, None]
    # The part that stands in for unmeasured time moves with the fitted decay, and so with the counts.
    shape, slope = instrument.table.at(rows)
    slope -= shape * (_dot(found.cover * shape, slope / (shape + 1e-9)) / _dot(found.cover, shape))[:, None]
    score = found.fits[:, scoring.AMPLITUDE, None] * slope * found.cover / (mean + 1e-9)
    turn = 1j * omega * instrument.lifetime_at(rows)
    seen_slope = np.interp(rows, np.arange(len(instrument.table.seen)), np.gradient(instrument.table.seen))
    whole = (
        fitted / total * (LOG_STEP * turn / (1 - turn) ** 2 - (1 / (1 - turn) - point) * seen_slope / seen)
    )
    unseen = whole - _dot(influence, score * mean)
    influence = influence + (unseen / (_dot(score**2, mean) + 1e-30))[:, None] * score

    def error(gradient: np.ndarray | complex) -> np.ndarray:
        return np.sqrt(_dot((influence * np.conj(gradient)).real ** 2, mean))

    g, s, power = point.real, point.imag, np.abs(point) ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        phase = np.where((g > 0) & (s > 0), s / (omega * g), np.nan)
        modulation = np.sqrt(1 / power - 1) / omega
        return {
            "lifetime": (phase, phase * error((1j / s - 1 / g)[:, None])),
            "modulation_lifetime": (modulation, error(point[:, None]) / (modulation * (omega * power) ** 2)),
            "phasor_g": (g, error(1)),
            "phasor_s": (s, error(1j)),
        }


def _fitted(instrument: Instrument, found: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """The fitted mean of the counts, and the decay alone as if all its bins were live."""
    decay = found.fits[:, scoring.AMPLITUDE, None] * instrument.table.at(found.fits[:, scoring.ROW])[0]
    return found.cover * (decay + found.fits[:, scoring.BACKGROUND, None] * instrument.layout.flat), decay


def _lifetime(instrument: Instrument, found: Pixels, rows: np.ndarray, variance: np.ndarray) -> Maps:
    """The map of fitted rows. It adds what an uncertain background and delay cost the likelihood fit."""
    lifetime = instrument.lifetime_at(rows)
    variance = variance + found.row_variance(instrument) - found.fits[:, scoring.SHOT_VARIANCE]
    return {"lifetime": (lifetime, lifetime * LOG_STEP * np.sqrt(np.minimum(variance, 1e4)))}


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("pk,pk->p", first, second)
