"""The simulated rig's detectors, as drivers."""

from collections.abc import Callable

import numpy as np

from flimfuse.core.settings import RigSettings
from flimfuse.drivers.paced import PacedDetector, SoftwareTrigger, Source
from flimfuse.drivers.protocol import DetectorInfo, Reading, Request
from flimfuse.simulators.rig import BIN_WIDTH_NS, BINS, SimulatedRig

_BUFFER_BYTES = 2**29
_Expose = Callable[[int, float, float], Reading]


class SimulatedSpad(PacedDetector):
    """The SPAD array of a simulated rig: one that is given, or its own."""

    def __init__(
        self, settings: RigSettings, trigger: SoftwareTrigger | None = None, rig: SimulatedRig | None = None
    ) -> None:
        self.rig = rig or SimulatedRig(settings)

        def expose(number: int, time_s: float, exposure_ms: float) -> Reading:
            cube = self.rig.cube(number, time_s, exposure_ms)
            return Reading(cube.counts, time_s, exposure_ms=exposure_ms, readouts=cube.readouts)

        shape = (*self.rig.sensor_shape, BINS)
        super().__init__(
            DetectorInfo(shape, "uint16", simulated=True, bin_width_ns=BIN_WIDTH_NS),
            _source(expose, self.rig, settings, stream=0),
            trigger or SoftwareTrigger(),
            buffer=_BUFFER_BYTES // (2 * int(np.prod(shape))),
        )


def simulated_camera(settings: RigSettings, trigger: SoftwareTrigger, rig: SimulatedRig) -> PacedDetector:
    """The rig's camera sensor, for loading into Micro-Manager."""

    def expose(number: int, time_s: float, exposure_ms: float) -> Reading:
        return Reading(rig.frame(number, time_s, exposure_ms), time_s)

    info = DetectorInfo(rig.camera_shape, "uint16", simulated=True)
    return PacedDetector(info, _source(expose, rig, settings, stream=1), trigger)


def _source(expose: _Expose, rig: SimulatedRig, settings: RigSettings, stream: int) -> Source:
    """Draws each exposure afresh, or cycles a pool of them, and misses ``lost_share`` of the triggers."""
    simulation, fps = settings.simulation, settings.acquisition.fps
    pool: dict[tuple, Reading] = {}

    def pooled(number: int, exposure_ms: float) -> Reading:
        key = (
            number,
            exposure_ms,
            rig.lit,
            id(rig.specimen),
            *rig.stage_um.round(6),
            *rig.shifter_um.round(6),
        )
        if key not in pool:
            if len(pool) >= 2 * simulation.pool:  # room for both shots of a double scan
                del pool[next(iter(pool))]
            pool[key] = expose(number, number / fps, exposure_ms)
        return pool[key]

    def source(number: int, time_s: float, request: Request) -> Reading | None:
        if (
            simulation.lost_share
            and np.random.default_rng([simulation.seed, number, stream, 1]).random() < simulation.lost_share
        ):
            return None
        if simulation.pool:
            return pooled(number % simulation.pool, request.exposure_ms)
        return expose(number, time_s, request.exposure_ms)

    for number in range(simulation.pool):
        pooled(number, settings.acquisition.exposure_ms or 1000 / fps)
    return source
