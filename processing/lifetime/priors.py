"""What is known of the shared values before a cube is fitted: their usual sizes."""

import math
from dataclasses import dataclass

import numpy as np

from flimfuse.processing.lifetime.groups import Groups
from flimfuse.processing.lifetime.instrument import DARK, FLAT, SHARED, SHIFT, TAIL, WIDTH, Instrument
from flimfuse.processing.lifetime.sensor import Sensor

_BACKGROUND_SHARES = np.array([0.04, 0.02, 1.0])  # of the counts, usual for STEADY, AFTERPULSING and DARK
_DARK_ERROR = 0.02  # of a calibration's dark counts, at a known exposure
_MEASURED = np.array([0.03, 0.02, 1, 1])  # the drift of a measured response: in widths, and in log width
_ESTIMATED = np.array([5.0, 0.7, 0.06, 0.06])  # the error of the first guess, and a usual tail and flatness
_GATE_ERROR = 0.2  # the share by which a gate's true width may differ from the stated one
_LOG_LIFETIME_STD = 2.0  # about the start, which only holds a component that the data do not
_SLOWER = 0.1  # in log lifetime beyond the image's mean: a slow component can take the background's place
_FLATTEST = 0.985  # at which the top's edges are a twelfth as wide as the whole
_MOST_WIDENING = 1.5  # in log width


@dataclass(frozen=True, eq=False)
class Prior:
    """The residuals are asinh((values − mean) / scales), for the shared values.

    Such heavy tails keep a value near its mean unless the data show that it is not, and then let it go.
    Values stay between ``low`` and ``high``, and are fixed where those meet.
    """

    mean: np.ndarray
    scales: np.ndarray
    low: np.ndarray
    high: np.ndarray
    log_mean: float

    def bounds(self, instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
        """Those of all the instrument's values."""
        more = len(instrument.values) - len(self.low)
        shortest, longest = np.log(instrument.binning.lifetimes_ns[[0, -6]])
        if instrument.binning.gated and len(instrument.fractions) > 1:  # A faster one would mimic a delay.
            shortest = math.log(instrument.jitter_ns)
        return np.append(self.low, [shortest] * more), np.append(self.high, [longest] * more)

    def residuals(self, values: np.ndarray, start: Instrument) -> tuple[np.ndarray, np.ndarray]:
        """With their Jacobian. Among many components, none is slower than it need be."""
        logs, rows, count = values[SHARED:], np.eye(len(values)), len(values) - SHARED
        steep = ((logs > self.log_mean) & (count > 2)) / _SLOWER
        weights = np.concatenate([1 / self.scales, np.full(count, 1 / _LOG_LIFETIME_STD), steep])
        slopes = np.vstack([rows, rows[SHARED:]]) * weights[:, None]
        centres = np.concatenate([self.mean, start.values[SHARED:], [self.log_mean] * count])
        z = slopes @ values - weights * centres
        return np.arcsinh(z), slopes / np.hypot(1, z)[:, None]


def usual_prior(sensor: Sensor, groups: Groups, instrument: Instrument, align: bool, known: tuple) -> Prior:
    """Little background, and a response like the measured or guessed one. ``known`` lifetimes stay."""
    family, mean = instrument.family, np.zeros(SHARED)
    per_unit = groups.steady.sum(axis=(0, 2)) / (groups.counts.sum() + 1)
    scales = np.append(_BACKGROUND_SHARES / (per_unit + 1e-12), _MEASURED if family.measured else _ESTIMATED)
    scales[SHIFT] *= instrument.edge_ns
    low = np.array([0, 0, 0, -np.inf, -_MOST_WIDENING, 0, 0])
    high = np.array([np.inf, np.inf, np.inf, np.inf, _MOST_WIDENING, 1, _FLATTEST])

    if not per_unit[DARK]:
        high[DARK] = 0
    elif sensor.calibration is not None:
        ratio = sensor.exposure_ms / sensor.calibration.dark_exposure_ms
        if not math.isnan(ratio):
            mean[DARK], scales[DARK] = ratio, _DARK_ERROR * ratio
    if family.measured:
        fixed = [TAIL, FLAT] if align else [SHIFT, WIDTH, TAIL, FLAT]
        low[fixed] = high[fixed] = 0
        if instrument.skew_ns or instrument.jitter_ns:  # which widens the response.
            scales[WIDTH] = _ESTIMATED[1]
    else:
        mean[SHIFT] = instrument.values[SHIFT]
        if sensor.gate_ns:
            low[FLAT], high[FLAT], high[TAIL] = -_GATE_ERROR, _GATE_ERROR, 0
        else:
            low[WIDTH] = min(math.log(sensor.bin_width_ns / 20 / family.edge_ns), -_MOST_WIDENING)
    low, high = (np.append(limits, np.log(known)) for limits in (low, high))
    return Prior(mean, scales, low, high, math.log(instrument.mean_ns))
