"""A simulated detector that keeps time as real ones do: it misses triggers, counts frames and reports late.

Its clock is the trigger's own, so it behaves the same on a busy computer.
"""

import math
import time
from dataclasses import replace

from flimfuse.core.settings import RigSettings, SimulatedTiming
from flimfuse.drivers.camera import LATE_S, likely_delay_s
from flimfuse.drivers.paced import PacedDetector, SoftwareTrigger, Source
from flimfuse.drivers.protocol import READOUT_S, DetectorInfo, Request


class Behaviour:
    """What one detector makes of one sequence's triggers."""

    def __init__(self, detector: str, timing: SimulatedTiming, source: str, request: Request) -> None:
        self._timing, self._request, self._is_camera = timing, request, detector == "camera"
        late_ms = {"camera": timing.camera_late_ms, "spad": timing.spad_late_ms}
        self._first_trigger_s = late_ms.get(source, 0.0) / 1000  # a late source holds up every trigger
        self._ready_s = late_ms[detector] / 1000
        self._frames = 0

    def answer(self, trigger: int) -> tuple[float, int] | None:
        """The time and the counter that it reports, or None if it misses this trigger."""
        timing, exposure_s = self._timing, self._request.exposure_ms / 1000
        start_s = self._first_trigger_s + trigger / self._request.fps
        if self._is_camera and timing.free_running:
            start_s = self._ready_s
        if start_s < self._ready_s and not math.isclose(start_s, self._ready_s):
            return None
        self._frames += 1
        if not self._is_camera:
            return start_s, self._frames - 1
        readout_s = timing.readout_ms / 1000
        self._ready_s = start_s + (max(exposure_s, readout_s) if timing.overlap else exposure_s + readout_s)
        return start_s + readout_s - likely_delay_s(self._request), timing.counter_start + self._frames - 1


class SimulatedDetector(PacedDetector):
    """Ideal, unless the settings have a ``simulation.timing``."""

    def __init__(
        self,
        name: str,
        info: DetectorInfo,
        source: Source,
        trigger: SoftwareTrigger,
        settings: RigSettings,
        buffer: float = math.inf,
    ) -> None:
        super().__init__(info, source, trigger, buffer)
        self._name, self._settings = name, settings
        self._behaviour: Behaviour | None = None
        self._armed = 0.0
        if settings.simulation.timing:
            self.info = replace(info, readout_s=READOUT_S, late_s=LATE_S) if name == "camera" else info

    def start(self, request: Request) -> None:
        self._armed = time.perf_counter()
        if timing := self._settings.simulation.timing:
            self._behaviour = Behaviour(self._name, timing, self._settings.acquisition.trigger, request)
        super().start(request)

    def _report(self, trigger: int) -> tuple[float, int] | None:
        if not self._behaviour:
            return super()._report(trigger)
        answer = self._behaviour.answer(trigger)
        return answer and (self._trigger.started - self._armed + answer[0], answer[1])
