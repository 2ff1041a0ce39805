"""Carrying the instrument from frame to frame of a stream.

A key frame is fitted with the fit before it as its prior, so evidence adds up. It starts afresh if that prior
costs too much deviance. Any other frame uses the remembered instrument unless its pooled decay strains it.
"""

import math
from functools import lru_cache

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.core.stream import Memory
from flimfuse.processing.lifetime.binning import Binning
from flimfuse.processing.lifetime.components import SLIGHT_MISFIT, Assumptions, simplest_fit
from flimfuse.processing.lifetime.groups import grouped
from flimfuse.processing.lifetime.instrument import SHARED, Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.quality import PooledDecay
from flimfuse.processing.lifetime.response import Estimated, Measured
from flimfuse.processing.lifetime.search import search
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.shared import fit_shared
from flimfuse.processing.lifetime.skew import find_delays

_FORGETTING = 0.03  # of the evidence at each key frame, so that a slow drift is followed
_CHANGE = 30.0  # deviance; chance gives as much on nine values once in 2,000 key frames
_STRAIN_SIGMAS = 5.0
_ARRAYS = ("edges", "cover", "values", "covariance", "fractions", "scales")


def read_pixels(
    sensor: Sensor, response: Response | None, model: Assumptions, memory: Memory, learn: bool
) -> tuple[Pixels, PooledDecay] | None:
    """The pixels under the remembered instrument if it holds, or else under their own. None if all dark."""
    timing = sensor.bin_width_ns, sensor.period_ns, sensor.gate_ns
    pixels, cube = None, np.array([sensor.size, len(sensor.live), *timing])
    if np.array_equal(memory.get("cube", ()), cube):
        measured = response and (
            response.weights.astype(float).tobytes(),
            response.step_ns,
            response.start_ns,
        )
        known = _recalled(tuple(memory[name].tobytes() for name in _ARRAYS), measured, *timing)
        pixels = Pixels(sensor, known, find_delays(sensor, known) if known.skew_ns else 0.0)
        if not learn:
            pooled, usual = PooledDecay(pixels), math.sqrt(memory["strain"][0] + SLIGHT_MISFIT)
            if math.sqrt(pooled.strain) <= usual + _STRAIN_SIGMAS / math.sqrt(pooled.total):
                return pixels, pooled
        pixels = _learnt(pixels, model) if learn and pixels.lit.any() else None
    if not (pixels := pixels or search(sensor, response, model)):
        return None  # which leaves the memory as it is
    pooled, found = PooledDecay(pixels), pixels.instrument
    if learn:
        scales = found.family.edge_ns, found.skew_ns, found.lined_up, found.jitter_ns
        arrays = found.binning.edges_ns, found.cover, found.values, found.covariance, found.fractions, scales
        memory |= {name: np.array(array, np.float64) for name, array in zip(_ARRAYS, arrays, strict=True)}
        memory |= {
            "cube": cube,
            "strain": np.array([max(pooled.strain - _STRAIN_SIGMAS / pooled.total, 0.0)]),
        }
    return pixels, pooled


@lru_cache(maxsize=4)
def _recalled(arrays: tuple, measured: tuple | None, step: float, period: float, gate: float) -> Instrument:
    """Cached, so that the frames which recall one instrument share its tables."""
    edges, cover, values, covariance, fractions, scales = map(np.frombuffer, arrays)
    edge, skew, lined_up, jitter = scales.tolist()
    response = measured and Response(np.frombuffer(measured[0]), *measured[1:])
    family = Measured(response) if response else Estimated(edge, gate)
    fitted = values, covariance.reshape(len(values), -1), fractions, skew, bool(lined_up), jitter
    return Instrument(Binning(edges, step, period, gate > 0), cover.astype(np.float32), family, *fitted)


def _learnt(pixels: Pixels, model: Assumptions) -> Pixels | None:
    """The pixels under the instrument with their evidence added. None if they show that it has changed."""
    if not (groups := grouped(pixels)):
        return None
    # Lifetimes are the specimen's, and free to change, unless the method shares a fixed number of them.
    usual, lasting = model.prior(pixels, groups), SHARED + model.most * (model.fewest == model.most)
    joint = simplest_fit(
        groups, pixels.instrument, usual.after(pixels.instrument, lasting, _FORGETTING), model
    )
    alone = fit_shared(groups, joint.instrument, usual, joint.stray)
    changed = (
        joint.deviance - alone.deviance > _CHANGE * alone.dispersion + SLIGHT_MISFIT * groups.counts.sum()
    )
    return None if changed else pixels.under(joint.instrument)
