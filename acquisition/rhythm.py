"""Whether a detector's first exposures keep to the triggers' rate, told from times that jitter and stall."""

import math
from collections.abc import Sequence
from statistics import median, median_low

from flimfuse.storage.run.records import Exposure

Counted = Sequence[tuple[Exposure, int]]
"""Exposures, each with its detector's count."""

RATE_TOLERANCE = 0.03
"""The most by which the triggers' true rate may differ from the planned one, as a share."""
_FEWEST_STEPS, _LONGEST_LOOK = 4, 32
_LONG_LOOK_S = 1.0
"""At slow rates, two exposures this far apart show the rhythm well enough."""
_STRIDE = 3
"""A rate that is nearly right is measured over this many exposures, which divides the jitter."""
_ERRORS = 2
"""Standard errors by which a rate must be in or out. Steps share their ends, so two are plenty."""
_EARLY_ERRORS = 6
"""The same to give up before the longest look. A false alarm costs the burst, and waiting costs little."""


def judge_rate(exposures: Counted, interval_s: float, closing: bool) -> float | None:
    """The detector's rate if it is clearly another, the planned one if not, and None if it is too soon.

    A detector that answers every second or third trigger keeps to them.
    """
    steps = _steps(exposures, interval_s, 1)
    if len(steps) < _FEWEST_STEPS and sum(steps) * interval_s < _LONG_LOOK_S:
        return 1 / interval_s if closing else None
    whole = max(1, round(median_low(steps)))
    off, error = _middle([step - whole for step in steps])
    if abs(off) * _STRIDE < 0.4 and len(strides := _steps(exposures, interval_s, _STRIDE)) > 1:
        off, finer = _middle([(stride - round(stride)) / _STRIDE for stride in strides])
        error = max(finer, error / 2)  # so few strides may agree by chance
    last_look = closing or len(steps) >= _LONGEST_LOOK
    errors, fewest = (_ERRORS, _FEWEST_STEPS) if last_look else (_EARLY_ERRORS, 2 * _FEWEST_STEPS)
    if len(steps) >= fewest and abs(off) > RATE_TOLERANCE + errors * error:
        return 1 / ((whole + off) * interval_s)
    return 1 / interval_s if last_look or abs(off) + _ERRORS * error < RATE_TOLERANCE else None


def _steps(exposures: Counted, interval_s: float, stride: int) -> list[float]:
    """The intervals that every ``stride`` exposures take, less those that the counter shows lost.

    Exposures that come closer together than they last were bunched by a stall, and say nothing.
    """
    steps = []
    for (first, m), (last, n) in zip(exposures, exposures[stride:], strict=False):
        if (took_s := last.reported_s - first.reported_s) > 0.9 * stride * (first.exposure_ms or 0.0) / 1000:
            steps.append(took_s / interval_s - (n - m - stride))
    return steps


def _middle(values: list[float]) -> tuple[float, float]:
    """The median and its standard error, 1.253 σ / √n, with σ = 1.483 times the median deviation."""
    middle = median_low(values)
    return middle, 1.253 * 1.483 * median(abs(each - middle) for each in values) / math.sqrt(len(values))
