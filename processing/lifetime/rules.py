"""When the data are allowed to move a shared parameter from its usual value, and how far at a time."""

import math

import numpy as np

from flimfuse.processing.lifetime.instrument import DARK, SHIFT, SPREAD, TAIL, WIDTH, Instrument
from flimfuse.processing.lifetime.response import Family
from flimfuse.processing.lifetime.sensor import Sensor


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
        information = (information + information.T) / 2 + np.diag(scales**-2.0)
        score = score.copy()
        score[WIDTH:] -= values[WIDTH:] / scales[WIDTH:] ** 2
        free, target = self.free.copy(), self.usual.copy()
        needed = self.needed.copy()
        needed[TAIL] /= 3 if values[TAIL] else 1  # or the steps could circle between two responses
        while True:
            covariance = np.zeros((7, 7))
            block = np.ix_(free, free)
            units = np.abs(np.diag(information)[free]) ** -0.5
            balanced = information[block] * units * units[:, None] + 1e-7 * np.eye(len(units))
            covariance[block] = np.linalg.inv(balanced) * units * units[:, None]
            move = np.where(free, 0, target - values)
            move += covariance @ (score - information @ move)
            new, errors = values + move, np.sqrt(np.abs(np.diag(covariance))) + 1e-30
            outside = np.where(free, np.maximum(self.low - new, new - self.high) / errors, 0)
            shown = np.abs(new - self.usual) / errors / (needed + 1e-30)
            shown[SPREAD] *= new[SPREAD] > 0.02
            shown[~free | (needed == 0)] = np.inf
            if outside.max() > 0:
                worst = np.argmax(outside)
                target[worst] = np.clip(new[worst], self.low[worst], self.high[worst])
            elif shown.min() < 1:
                worst = np.argmin(shown)
            else:
                break
            free[worst] = False
        longest = np.array([1.5 * sigma, 0.4, 0.5, 0.6])
        stride = max(1.0, np.abs(move[SHIFT:] / longest).max())
        return (np.where(free, new, target) if stride == 1 else values + move / stride), covariance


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
