"""The simulated rig's detectors, as drivers."""

from collections.abc import Callable

import numpy as np

from flimfuse.core.settings import RigSettings
from flimfuse.drivers.paced import PacedDetector, SoftwareTrigger, Source
from flimfuse.drivers.protocol import DetectorInfo, Reading, Request
from flimfuse.simulators.rig import BIN_WIDTH_NS, BINS, SimulatedRig
from flimfuse.simulators.timing import SimulatedDetector

_BUFFER_BYTES = 2**29
_Expose = Callable[[int, float, float, bool], Reading]


class SimulatedSpad(SimulatedDetector):
    """The SPAD array of a simulated rig: one that is given, or its own."""

    def __init__(
        self, settings: RigSettings, trigger: SoftwareTrigger | None = None, rig: SimulatedRig | None = None
    ) -> None:
        self.rig, trigger = rig or SimulatedRig(settings), trigger or SoftwareTrigger()

        def expose(number: int, time_s: float, exposure_ms: float, lit: bool) -> Reading:
            cube = self.rig.cube(number, time_s, exposure_ms, lit)
            return Reading(cube.counts, time_s, exposure_ms=exposure_ms, readouts=cube.readouts)

        shape = (*self.rig.sensor_shape, BINS)
        super().__init__(
            "spad",
            DetectorInfo(shape, "uint16", simulated=True, bin_width_ns=BIN_WIDTH_NS),
            _source(expose, self.rig, trigger, settings, stream=0),
            trigger,
            settings,
            buffer=_BUFFER_BYTES // (2 * int(np.prod(shape))),
        )


def simulated_camera(settings: RigSettings, trigger: SoftwareTrigger, rig: SimulatedRig) -> PacedDetector:
    """The rig's camera sensor, for loading into Micro-Manager."""

    def expose(number: int, time_s: float, exposure_ms: float, lit: bool) -> Reading:
        return Reading(rig.frame(number, time_s, exposure_ms, lit), time_s)

    info = DetectorInfo(rig.camera_shape, "uint16", simulated=True)
    source = _source(expose, rig, trigger, settings, stream=1)
    return SimulatedDetector("camera", info, source, trigger, settings)


def _source(
    expose: _Expose, rig: SimulatedRig, trigger: SoftwareTrigger, settings: RigSettings, stream: int
) -> Source:
    """Draws each exposure afresh, or cycles a pool of them, and misses ``lost_share`` of the triggers."""
    simulation, fps = settings.simulation, settings.acquisition.fps
    pool: dict[tuple, Reading] = {}

    def pooled(number: int, exposure_ms: float, lit: bool) -> Reading:
        key = (
            number,
            exposure_ms,
            lit,
            id(rig.specimen),
            rig.channel,
            rig.focus_um,
            *rig.stage_um.round(6),
            *rig.shifter_um.round(6),
        )
        if key not in pool:
            if len(pool) >= 2 * simulation.pool:  # room for both shots of a double scan
                del pool[next(iter(pool))]
            with trigger.held():
                pool[key] = expose(number, number / fps, exposure_ms, lit)
        return pool[key]

    def source(number: int, time_s: float, request: Request) -> Reading | None:
        if (
            simulation.lost_share
            and np.random.default_rng([simulation.seed, number, stream, 1]).random() < simulation.lost_share
        ):
            return None
        if simulation.pool:
            return pooled(number % simulation.pool, request.exposure_ms, rig.lit_at(number))
        return expose(number, time_s, request.exposure_ms, rig.lit_at(number))

    for number in range(simulation.pool):
        pooled(number, settings.acquisition.exposure_ms or 1000 / fps, True)
    return source
