"""Carrying the instrument from frame to frame of a stream.

Key frames add their groups' decays to the memory, and the instrument is fitted to that sum, so evidence adds
up as if in one long exposure. Other frames use it as it is. A frame whose pooled decay strains it is fitted
alone, and if it is a key frame whose instrument then differs, the memory starts afresh.
"""

import math
from functools import lru_cache

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.core.stream import Memory
from flimfuse.processing.lifetime.binning import Binning
from flimfuse.processing.lifetime.components import SLIGHT_MISFIT, Assumptions, fitted
from flimfuse.processing.lifetime.groups import group_sums
from flimfuse.processing.lifetime.instrument import SHARED, SHIFT, Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.quality import PooledDecay
from flimfuse.processing.lifetime.response import Estimated, Measured, under_skew
from flimfuse.processing.lifetime.search import search
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.skew import find_delays

_FORGETTING = 0.03  # of the evidence at each key frame, so that a slow drift is followed
_STRAIN_SIGMAS, _CHANGE_SIGMAS = 5.0, 3.5
_ARRAYS = ("edges", "cover", "values", "covariance", "fractions", "scales")


def read_pixels(
    sensor: Sensor, response: Response | None, model: Assumptions, memory: Memory, learn: bool
) -> tuple[Pixels, PooledDecay] | None:
    """The pixels under the remembered instrument if it holds, or else under their own. None if all dark."""
    timing, fixed = (sensor.bin_width_ns, sensor.period_ns, sensor.gate_ns), model.fewest == model.most
    recalled, holds, cube = None, False, np.array([sensor.size, len(sensor.live), *timing], float)
    if np.array_equal(memory.get("cube", ()), cube):
        measured = response and (response.weights.tobytes(), response.step_ns, response.start_ns)
        known = _recalled(tuple(memory[name].tobytes() for name in _ARRAYS), measured, *timing)
        recalled = _read_under(sensor, known)
        pooled, usual = PooledDecay(recalled, fixed), math.sqrt(memory["strain"][0] + SLIGHT_MISFIT)
        holds = math.sqrt(pooled.strain) <= usual + _STRAIN_SIGMAS / math.sqrt(pooled.total)
        if holds and not learn:
            return recalled, pooled
    if not (pixels := recalled if holds else search(sensor, response, model)):
        return None  # which leaves the memory as it is
    if learn and recalled and (holds or _agree(recalled, pixels.instrument, fixed)):
        memory["sums"] = (1 - _FORGETTING) * memory["sums"] + group_sums(recalled)
        pixels = fitted(recalled, memory["sums"], recalled.instrument, model)[0]
    elif learn:
        memory["sums"] = group_sums(pixels)
    pooled, found = PooledDecay(pixels, fixed), pixels.instrument
    if learn:
        scales = found.family.edge_ns, found.skew_ns, found.lined_up, found.jitter_ns
        arrays = found.binning.edges_ns, found.cover, found.values, found.covariance, found.fractions, scales
        memory |= {name: np.array(array, float) for name, array in zip(_ARRAYS, arrays, strict=True)}
        # Later frames are lined up by this instrument, and not by the one that it was fitted from.
        like_later = PooledDecay(_read_under(sensor, found), fixed) if found.skew_ns else pooled
        memory |= {"cube": cube, "strain": np.maximum([like_later.strain - _STRAIN_SIGMAS / pooled.total], 0)}
    return pixels, pooled


def _read_under(sensor: Sensor, known: Instrument) -> Pixels:
    return Pixels(sensor, known, find_delays(sensor, known) if known.skew_ns else 0.0)


def _agree(recalled: Pixels, own: Instrument, fixed: bool) -> bool:
    """Whether the mean background, the delay and any ``fixed`` components agree within their errors."""
    known, size = recalled.instrument, len(own.values) if fixed else SHARED
    slopes = np.eye(size)[[0, SHIFT, *range(SHARED, size)]]
    slopes[0, :SHIFT] = recalled.terms.mean(axis=1)
    variances = np.diag(slopes @ (own.covariance[:size, :size] + known.covariance[:size, :size]) @ slopes.T)
    changes = slopes @ (own.values[:size] - known.values[:size])
    return bool(np.all(changes**2 <= _CHANGE_SIGMAS**2 * variances))


@lru_cache(maxsize=4)
def _recalled(arrays: tuple, measured: tuple | None, step: float, period: float, gate: float) -> Instrument:
    """Cached, so that the frames which recall one instrument share its tables."""
    edges, cover, values, covariance, fractions, scales = map(np.frombuffer, arrays)
    edge, skew, lined_up, jitter = scales.tolist()
    response = measured and Response(np.frombuffer(measured[0]), *measured[1:])
    family = under_skew(Measured(response) if response else Estimated(edge, gate), skew, bool(lined_up))
    fitted = values, covariance.reshape(len(values), -1), fractions, skew, bool(lined_up), jitter
    return Instrument(Binning(edges, step, period, gate > 0), cover.astype(np.float32), family, *fitted)
