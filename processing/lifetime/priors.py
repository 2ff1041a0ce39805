"""What is known of the shared values before a cube is fitted: their usual sizes, or earlier frames' fit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.processing.lifetime.groups import Groups
from flimfuse.processing.lifetime.instrument import DARK, FLAT, SHARED, SHIFT, TAIL, WIDTH, Instrument
from flimfuse.processing.lifetime.sensor import Sensor

_BACKGROUND_SHARES = np.array([0.04, 0.02, 1.0])  # of the counts, usual for STEADY, AFTERPULSING and DARK
_DARK_ERROR = 0.02  # of a calibration's dark counts, at a known exposure
_MEASURED = np.array([0.1, 0.02, 1, 1])  # the drift of a measured response: in widths, and in log width
_ESTIMATED = np.array([5.0, 0.7, 0.06, 0.06])  # the error of the first guess, and a usual tail and flatness
_GATE_ERROR = 0.2  # the share by which a gate's true width may differ from the stated one
_FLATTEST = 0.985  # at which the top's edges are a twelfth as wide as the whole
_MOST_WIDENING = 1.5  # in log width


@dataclass(frozen=True, eq=False)
class Prior:
    """The residuals are z = root·(values − mean) for the first values, or asinh z if ``heavy_tailed``.

    Heavy tails keep a value near its mean unless the data show that it is not, and then let it go.
    Values stay between ``low`` and ``high``, and are fixed where those meet.
    """

    mean: np.ndarray
    root: np.ndarray
    low: np.ndarray
    high: np.ndarray
    heavy_tailed: bool = True

    def bounds(self, instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
        """Those of all the instrument's values."""
        more = len(instrument.values) - len(self.low)
        shortest, longest = np.log(instrument.binning.lifetimes_ns[[0, -6]])
        if instrument.binning.gated and len(instrument.fractions) > 1:  # A faster one would mimic a delay.
            shortest = math.log(instrument.jitter_ns)
        return np.append(self.low, [shortest] * more), np.append(self.high, [longest] * more)

    def residuals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With their Jacobian."""
        z = self.root @ (values[: len(self.mean)] - self.mean)
        slopes = self.root @ np.eye(len(self.mean), len(values))
        return (np.arcsinh(z), slopes / np.hypot(1, z)[:, None]) if self.heavy_tailed else (z, slopes)

    def after(self, earlier: Instrument, size: int, forgetting: float) -> "Prior":
        """The Gaussian that an earlier fit left on the first ``size`` values, with a share forgotten."""
        covariance = earlier.covariance[:size, :size]
        errors = np.sqrt(np.diag(covariance)) + 1e-30
        variances, axes = np.linalg.eigh(covariance / errors / errors[:, None] + 1e-10 * np.eye(size))
        root = (axes / np.sqrt(np.abs(variances) / (1 - forgetting))).T * (errors > 1e-30) / errors
        return replace(self, mean=earlier.values[:size], root=root, heavy_tailed=False)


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
    return Prior(mean, np.diag(1 / scales), np.append(low, np.log(known)), np.append(high, np.log(known)))
