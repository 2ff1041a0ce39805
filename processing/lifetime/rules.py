"""When the data are allowed to move a shared parameter from its usual value, and how far at a time."""

import math

import numpy as np

from flimfuse.processing.lifetime.information import eliminate
from flimfuse.processing.lifetime.instrument import DARK, SHIFT, SPREAD, TAIL, WIDTH, Instrument
from flimfuse.processing.lifetime.kernels import kernel
from flimfuse.processing.lifetime.response import Family
from flimfuse.processing.lifetime.sensor import Sensor

_LEAST = np.array([0, 0, 0, 0, 0.02, 0.04, 0])  # changes too small to matter, however certain


class Rules:
    """A parameter keeps its ``usual`` value unless it differs by ``needed`` standard errors.

    Every free parameter costs precision, most of all in a small cube, so none is spent on an effect that
    cannot be shown.
    """

    def __init__(self, sensor: Sensor, family: Family, align_irf: bool) -> None:
        self.usual = np.zeros(7)
        self.needed = np.array([2.0, 2.0, 4.0, 2.5, 4.0, 3.0, 3.0])
        self.low = np.array([0, 0, 0, -np.inf, 0, -1.5, 0])
        self.high = np.array([np.inf, np.inf, np.inf, np.inf, 1.5, 1.5, 1])
        self.free = np.ones(7, bool)
        if family.measured:
            self.free[[SHIFT, WIDTH, TAIL]] = align_irf, align_irf, False
        else:
            self.needed[[SHIFT, WIDTH]] = 0
            self.low[WIDTH] = math.log(0.15 * sensor.bin_width_ns / family.sigma_ns)
        calibration = sensor.calibration
        self.free[DARK] = calibration is not None and calibration.dark_counts.any()
        if calibration is not None and self.free[DARK]:
            ratio = sensor.exposure_ms / calibration.dark_exposure_ms
            self.usual[DARK], self.needed[DARK] = (0, 1) if math.isnan(ratio) else (ratio, 4)

    def step(
        self, instrument: Instrument, information: np.ndarray, score: np.ndarray, terms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """New values and their covariance. ``terms`` are the sample's mean background terms."""
        values, sigma = instrument.values, instrument.sigma_ns
        # Weak priors: on the size of a step for most, and on the value for the response's shape.
        scales = np.array([*(3 * terms[1] / np.maximum(terms, 1e-9)), 5 * sigma, 1.0, 0.7, 1.0])
        system = np.column_stack([(information + information.T) / 2 + np.diag(scales**-2.0), score])
        system[WIDTH:, -1] -= values[WIDTH:] / scales[WIDTH:] ** 2
        needed = self.needed.copy()
        needed[TAIL] /= 3 if values[TAIL] else 1  # or the steps could circle between two responses
        new, covariance = _select(system, values, self.free.copy(), self.usual, needed, self.low, self.high)
        stride = np.abs((new - values)[SHIFT:] / [1.5 * sigma, 0.4, 0.5, 0.6]).max()
        return (new if stride <= 1 else values + (new - values) / stride), covariance


@kernel
def _select(
    system: np.ndarray,
    values: np.ndarray,
    free: np.ndarray,
    usual: np.ndarray,
    needed: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the Newton system, fixing one at a time the parameter furthest out of bounds or else least shown."""
    size = len(values)
    new, covariance, work = usual.copy(), np.zeros((size, size)), np.empty((size, 2 * size + 1))
    while True:
        for r in range(size):
            work[r, -1] = system[r, -1] * free[r]
            for c in range(size):
                work[r, c] = system[r, c] * (1 + 1e-7 * (r == c)) if free[r] and free[c] else r == c
                work[r, size + c] = free[r] and r == c
                work[r, -1] -= system[r, c] * (new[c] - values[c]) * (free[r] and not free[c])
        for r in range(size):
            eliminate(work, r)
        worst, weakness, target = -1, -1.0, 0.0
        for r in range(size):
            for c in range(size):
                covariance[r, c] = work[r, size + c] / work[r, r]
            if free[r]:
                new[r] = values[r] + work[r, -1] / work[r, r]
                error, inside = math.sqrt(abs(covariance[r, r])) + 1e-30, min(max(new[r], low[r]), high[r])
                shown = abs(new[r] - usual[r]) / max(error * needed[r], _LEAST[r]) if needed[r] else 2.0
                measure = abs(new[r] - inside) / error if inside != new[r] else -shown
                if measure > weakness:
                    worst, weakness, target = r, measure, inside if inside != new[r] else usual[r]
        if worst < 0:
            return new, covariance
        free[worst], new[worst] = False, target


def scatter(evidence: np.ndarray, j: int, present: float, least: float) -> float:
    """The rms between pixels of parameter ``j``: zero unless it is clear and above ``least``.

    A score U of information I has variance I + I² v if the parameter has variance v.
    """
    information, score = evidence[:, j, j], evidence[:, j, -1]
    usable = information > 0
    information, score = information[usable], score[usable]
    if len(score) < 8:
        return 0.0
    variance = present**2
    for attempt in range(6):
        damping = 1 / (1 + variance * information)
        weights = information * damping
        centred = score - information * (score @ damping) / weights.sum()
        squares = np.minimum(centred**2 * damping / information, 9)
        if attempt == 0 and not present and squares.mean() < 1.15 + 6 / math.sqrt(len(score)):
            return 0.0
        weights = np.minimum(weights, 3 * weights.mean())
        variance = max(0.0, variance + (squares - 1) @ weights / (weights @ (information * damping)))
    return math.sqrt(variance) if variance > least**2 else 0.0
