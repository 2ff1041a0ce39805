"""An IRF from the decay of a dye whose lifetime is known, where the pulse itself cannot be measured."""

import math

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.calibration.clocks import clocks_from_dye
from flimfuse.processing.calibration.deconvolution import response_behind
from flimfuse.processing.lifetime.binning import safe_window
from flimfuse.processing.lifetime.sensor import Sensor

_WORST_MISMATCH = 0.2  # a dye that reads further from its stated lifetime is another dye, or is quenched


def irf_from_dye(
    counts: ArrayLike, lifetime_ns: float, *, bin_width_ns: float, period_ns: float
) -> np.ndarray:
    """The histogram, for ``fit_lifetime``'s ``irf``, that gives the dye's decay with this lifetime.

    ``counts`` has time on its last axis, and its pixels are added up. An array whose pixels have clocks of
    their own needs ``calibrate_spad`` instead.
    """
    values = np.atleast_1d(counts)
    decay = Cube(values.reshape(1, -1, values.shape[-1]).sum(axis=1, keepdims=True), bin_width_ns, period_ns)
    sensor = Sensor(decay.counts, bin_width_ns, period_ns)
    if (clocks := clocks_from_dye(sensor)) is None:
        raise FlimfuseError("The reference dye shows no decay.")
    if not abs(clocks.lifetime_ns - lifetime_ns) < _WORST_MISMATCH * lifetime_ns:
        raise FlimfuseError(
            f"The reference dye measures {clocks.lifetime_ns:.3g} ns, far from the {lifetime_ns:g} ns given: "
            "check the dye, the bin width and the laser period."
        )
    edges = bin_width_ns * np.arange(sensor.first, sensor.stop + 1)
    start, stop = safe_window(sensor, clocks.centre_ns, clocks.sigma_ns, False)
    trusted = (edges[:-1] > start - bin_width_ns / 2) & (edges[1:] < stop + bin_width_ns / 2)
    seen, cover = sensor.pooled[sensor.first : sensor.stop], sensor.live[sensor.first : sensor.stop]
    pulse = response_behind(seen, 1.0 * cover, edges, trusted & cover, clocks, period_ns, lifetime_ns)[0]

    times = pulse.start_ns + pulse.step_ns * np.arange(len(pulse.weights) + 1)
    bins, arrived = (
        bin_width_ns * np.arange(math.ceil(period_ns / bin_width_ns) + 1),
        np.cumsum([0, *pulse.weights]),
    )
    return np.diff(sum(np.interp(bins + turn * period_ns, times, arrived) for turn in (-1, 0, 1)))
