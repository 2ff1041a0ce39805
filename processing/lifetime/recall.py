"""Carrying the instrument over from one frame of a stream to another."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.core.stream import Memory
from flimfuse.processing.lifetime.instrument import Instrument
from flimfuse.processing.lifetime.response import Estimated, Measured
from flimfuse.processing.lifetime.sensor import Sensor

_FEWEST_PHOTONS = 500_000  # with fewer, its error would show as steps in a time series
_SLIGHT_SHARE = 0.0005
_SLIGHT_DIMMING = 0.1
_TABLES = ("family", "response", "layout", "lifetimes_ns", "shares", "table")


def remembered(instrument: Instrument, contrast: np.ndarray) -> Memory:
    """The instrument, the weights that pick out lit pixels, and the pooled decay that they were found on."""
    return {
        "pooled": instrument.sensor.pooled * instrument.sensor.live,
        "contrast": contrast,
        "values": instrument.values,
        "covariance": instrument.covariance,
        "scales": np.array([instrument.family.sigma_ns, instrument.skew_ns, instrument.background_std]),
    }


def recalled(memory: Memory, sensor: Sensor, response: Response | None) -> Instrument | None:
    """The remembered instrument, unless this cube's pooled decay differs from that one's.

    Any change of background, delay or lifetime shows there. The test is Kolmogorov and Smirnov's.
    """
    if not memory or memory["pooled"].shape != sensor.pooled.shape:
        return None
    then, now = np.cumsum(memory["pooled"]), np.cumsum(sensor.pooled * sensor.live)
    if then[-1] < _FEWEST_PHOTONS or abs(now[-1] - then[-1]) > _SLIGHT_DIMMING * then[-1]:
        return None
    by_chance = 1.7 * math.sqrt(1 / then[-1] + 1 / now[-1])
    if np.abs(now / now[-1] - then / then[-1]).max() > by_chance + _SLIGHT_SHARE:
        return None
    if memory["contrast"][~sensor.live].any():
        return None
    sigma_ns, skew_ns, background_std = memory["scales"].tolist()
    tables = _tables(
        (memory["values"].tobytes(), sigma_ns, skew_ns),
        (sensor.bin_width_ns, sensor.period_ns, sensor.window_ns, sensor.counted_bins, sensor.live.tobytes()),
        sensor.calibration is None,
        response and (response.weights.tobytes(), response.step_ns, response.start_ns),
    )
    family = tables.get("family") or (Estimated(sigma_ns) if response is None else Measured(response))
    instrument = Instrument(sensor, family, memory["values"], memory["covariance"], skew_ns, background_std)
    if not tables:
        tables |= {name: getattr(instrument, name) for name in _TABLES}
    vars(instrument).update(tables)
    return instrument


@lru_cache(maxsize=4)
def _tables(*all_that_they_depend_on: object) -> dict[str, Any]:
    """Where the frames that recall one instrument share its tables."""
    return {}
