"""A TCSPC SPAD array."""

from functools import cached_property

import numba
import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.decay import Response, arrival_cdf
from flimfuse.simulators.faults import SpadFaults
from flimfuse.simulators.scenes import Scene

_LIFETIMES_NS = np.geomspace(0.005, 100.0, 400)
_TIME_STEPS = 4096


class SpadArray:
    """Turns the light on each pixel into a histogram of arrival times.

    ``readout_hz`` brings pile-up: a pixel keeps only the first photon of each readout, so of a mean of n
    arrivals in R readouts it counts R (1 - exp(-n / R)). A readout spans thousands of laser pulses, so the
    first photon is as likely to be late in its period as any other, and the decay keeps its shape.
    """

    def __init__(
        self,
        faults: SpadFaults,
        response: Response,
        *,
        bin_width_ns: float,
        period_ns: float,
        readout_hz: float | None = None,
    ) -> None:
        self.faults, self.response = faults, response
        self.bin_width_ns, self.period_ns, self.readout_hz = bin_width_ns, period_ns, readout_hz

    def expected(self, photons: Scene, exposure_ms: float, background: float = 0.0) -> np.ndarray:
        """Mean arrivals (y, x, bin) before pile-up.

        ``photons.light`` is the mean number that an ideal pixel detects in the exposure, and ``background``
        the same for steady light, such as the room's.
        """
        faults = self.faults
        rungs = np.interp(np.log(photons.lifetimes), np.log(_LIFETIMES_NS), np.arange(len(_LIFETIMES_NS)))
        return _arrivals(
            photons.light * faults.efficiency,
            rungs,
            background * faults.efficiency + faults.dark_hz * exposure_ms / 1000,
            self.bin_width_ns / self.period_ns * np.concatenate([[0.0], np.cumsum(faults.bin_widths)]),
            faults.skew_ns / self.period_ns,
            faults.time_scale,
            self._table,
        )

    def expose(
        self, photons: Scene, exposure_ms: float, rng: np.random.Generator, background: float = 0.0
    ) -> Cube:
        """Draw one cube around ``expected``."""
        mean = self.expected(photons, exposure_ms, background)
        if self.readout_hz is None:
            return Cube(rng.poisson(mean), self.bin_width_ns, self.period_ns, exposure_ms)
        readouts = max(1, round(self.readout_hz * exposure_ms / 1000))
        total = mean.sum(axis=-1)
        counted = rng.binomial(readouts, -np.expm1(-total / readouts))
        mean /= np.maximum(total, 1e-300)[..., None]
        return Cube(rng.multinomial(counted, mean), self.bin_width_ns, self.period_ns, exposure_ms, readouts)

    @cached_property
    def _table(self) -> np.ndarray:
        times = np.linspace(0, self.period_ns, _TIME_STEPS + 1)
        return arrival_cdf(_LIFETIMES_NS, times, self.response, self.period_ns)


@numba.njit(cache=True, nogil=True)
def _arrivals(
    light: np.ndarray,
    rungs: np.ndarray,
    steady: np.ndarray,
    edges: np.ndarray,
    skew: np.ndarray,
    scale: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    """Differences of the tabulated arrival curves between each pixel's own bin edges.

    Times are in periods.
    """
    layers, height, width = light.shape
    steps = table.shape[1] - 1
    out = np.empty((height, width, len(edges) - 1))
    for y in range(height):
        for x in range(width):
            before = 0.0
            for e in range(len(edges)):
                phase = min(max((edges[e] - skew[y, x]) * scale[y, x], 0.0), 1.0)
                j = min(int(phase * steps), steps - 1)
                v = phase * steps - j
                so_far = steady[y, x] * phase
                for k in range(layers):
                    i = min(int(rungs[k, y, x]), len(table) - 2)
                    u = rungs[k, y, x] - i
                    low = table[i, j] + v * (table[i, j + 1] - table[i, j])
                    high = table[i + 1, j] + v * (table[i + 1, j + 1] - table[i + 1, j])
                    so_far += light[k, y, x] * (low + u * (high - low))
                if e:
                    out[y, x, e - 1] = max(so_far - before, 0.0)
                before = so_far
    return out
