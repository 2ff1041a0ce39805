"""Carrying the instrument from frame to frame of a stream.

A key frame is fitted with the fit before it as its prior, so evidence adds up. It starts afresh if that prior
costs too much deviance. Any other frame uses the remembered instrument unless its pooled decay strains it.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.core.stream import Memory
from flimfuse.processing.lifetime.binning import Binning
from flimfuse.processing.lifetime.groups import grouped
from flimfuse.processing.lifetime.instrument import SHARED, Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.quality import PooledDecay
from flimfuse.processing.lifetime.response import Estimated, Measured
from flimfuse.processing.lifetime.search import Model, simplest_fit
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.shared import fit_shared

_FORGETTING = 0.03  # of the evidence at each key frame, so that a slow drift is followed
_CHANGE = 30.0  # deviance; chance gives as much on nine values once in 2,000 key frames
_SLIGHT_CHANGE = 1e-5  # deviance per count, at which the pooled decay is off by 0.3%
_STRAIN_SIGMAS = 5.0
_ARRAYS = ("edges", "cover", "values", "covariance", "fractions", "scales")


def remembered(pixels: Pixels, pooled: PooledDecay) -> Memory:
    """The instrument, and how far the frame that gave it strains it."""
    instrument = pixels.instrument
    arrays = (
        instrument.binning.edges_ns,
        instrument.cover,
        instrument.values,
        instrument.covariance,
        instrument.fractions,
        [instrument.family.edge_ns, instrument.skew_ns, instrument.lined_up, instrument.jitter_ns],
    )
    memory = {name: np.array(array, np.float64) for name, array in zip(_ARRAYS, arrays, strict=True)}
    beyond_noise = max(pooled.strain() - _STRAIN_SIGMAS / pooled.total, 0)
    return memory | {"strain": np.array([beyond_noise]), "cube": _signature(pixels.sensor)}


def recalled(memory: Memory, sensor: Sensor, response: Response | None) -> Instrument | None:
    """The remembered instrument, if it is of a cube like this one."""
    if "cube" not in memory or not np.array_equal(memory["cube"], _signature(sensor)):
        return None
    arrays = tuple(np.asarray(memory[name], np.float64).tobytes() for name in _ARRAYS)
    measured = response and (
        np.asarray(response.weights, np.float64).tobytes(),
        response.step_ns,
        response.start_ns,
    )
    return _instrument(arrays, measured, sensor.bin_width_ns, sensor.period_ns, sensor.gate_ns)


@lru_cache(maxsize=4)
def _instrument(
    arrays: tuple[bytes, ...], measured: tuple | None, step_ns: float, period_ns: float, gate_ns: float
) -> Instrument:
    """Cached, so that the frames which recall one instrument share its tables."""
    edges, cover, values, covariance, fractions, (edge_ns, skew_ns, lined_up, jitter_ns) = map(
        np.frombuffer, arrays
    )
    family = (
        Measured(Response(np.frombuffer(measured[0]), *measured[1:]))
        if measured
        else Estimated(edge_ns, gate_ns)
    )
    binning = Binning(edges, step_ns, period_ns, gate_ns > 0)
    covariance = covariance.reshape(len(values), -1)
    return Instrument(
        binning,
        cover.astype(np.float32),
        family,
        values,
        covariance,
        fractions,
        float(skew_ns),
        bool(lined_up),
        float(jitter_ns),
    )


def _signature(sensor: Sensor) -> np.ndarray:
    return np.array([sensor.size, len(sensor.live), sensor.bin_width_ns, sensor.period_ns, sensor.gate_ns])


def still_fits(memory: Memory, pooled: PooledDecay) -> bool:
    """Whether the frame strains the instrument no more than the key frame did, within noise."""
    allowed = math.sqrt(memory["strain"][0] + _SLIGHT_CHANGE) + _STRAIN_SIGMAS / math.sqrt(pooled.total)
    return math.sqrt(pooled.strain()) <= allowed


def learnt(pixels: Pixels, model: Model) -> Pixels | None:
    """The pixels under the instrument with their evidence added. None if they show that it has changed."""
    earlier, groups = pixels.instrument, grouped(pixels, pixels.background.hot)
    if not len(groups.counts):
        return pixels
    usual, steady = model.prior(pixels, groups), SHARED + model.most * (model.fewest == model.most)
    joint = simplest_fit(groups, earlier, usual.after(earlier, steady, _FORGETTING), model)
    alone = fit_shared(groups, joint.instrument, usual, joint.stray)
    if joint.deviance - alone.deviance > _CHANGE + _SLIGHT_CHANGE * groups.counts.sum():
        return None
    return replace(pixels, instrument=joint.instrument)
