"""When the data are allowed to move a shared parameter from its usual value, and how far at a time."""

import math

import numpy as np

from flimfuse.processing.lifetime.information import eliminate
from flimfuse.processing.lifetime.instrument import AFTERPULSING, DARK, SHIFT, SPREAD, TAIL, WIDTH, Instrument
from flimfuse.processing.lifetime.kernels import kernel
from flimfuse.processing.lifetime.response import Family
from flimfuse.processing.lifetime.sensor import Sensor

_USUAL_BACKGROUND = 0.1
_LEAST = np.array([0, 0, 0, 0, 0.02, 0.04, 0])  # changes too small to matter, however certain


class Rules:
    """A parameter keeps its ``usual`` value unless it differs by ``needed`` standard errors.

    Every free parameter costs precision, most of all in a small cube, so none is spent on an effect that
    cannot be shown.
    """

    def __init__(self, sensor: Sensor, family: Family, align_irf: bool) -> None:
        self._last_move, self._reach = np.zeros(4), 1.0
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
        self.free[DARK] = sensor.calibration is not None and sensor.calibration.dark_counts.any()
        if self.free[DARK]:
            self.usual[DARK] = sensor.dark_ratio()
            self.needed[DARK] = 4 if self.usual[DARK] else 1

    def step(
        self, instrument: Instrument, system: np.ndarray, terms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """New values and their covariance. ``terms`` are the sample's mean background terms."""
        values, sigma = instrument.values, instrument.sigma_ns
        information, score = system[:, :-1], system[:, -1]
        # Weak priors about the usual values. That of a background widens with it, so as never to deny a large
        # one.
        away = values - self.usual
        scales = np.maximum(_USUAL_BACKGROUND * terms[1] / np.maximum(terms, 1e-9), np.abs(away[:SHIFT]))
        scales = np.array([*scales, 5 * sigma, 1.0, 0.7, 1.0])
        away[SHIFT] = 0
        system = np.column_stack(
            [(information + information.T) / 2 + np.diag(scales**-2.0), score - away / scales**2]
        )
        needed = self.needed.copy()
        needed[TAIL] /= 3 if values[TAIL] else 1  # or the steps could circle between two responses
        new, covariance = _select(system, values, self.free.copy(), self.usual, needed, self.low, self.high)
        if not covariance[:SHIFT].any():  # A background too small to show may still be there.
            doubtful = (np.diag(covariance) > 0) | (np.arange(7) == AFTERPULSING)
            unbounded = np.full(7, np.inf)
            _, covariance = _select(system, values, doubtful, new, np.zeros(7), -unbounded, unbounded)
        move = (new - values)[SHIFT:] / [1.5 * sigma, 0.4, 0.5, 0.6]
        if move @ self._last_move < -0.5 * self._last_move @ self._last_move:
            self._reach /= 2  # The step would undo the last.
        stride = np.abs(move).max() / self._reach
        self._last_move = move / max(stride, 1)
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
    """Solve the system, fixing in turn the parameter that is furthest out of bounds, or else least shown."""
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
                if r == SPREAD and (measure > 0 or shown < 1):
                    measure += 1e9  # A response of another shape is the likelier of two equal explanations.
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
