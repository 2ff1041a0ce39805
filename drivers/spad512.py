"""A time-gated Pi Imaging SPAD512. It has not been tried on hardware."""

import itertools
import queue
import threading
import time

import numpy as np
from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.core.settings import Positive, RigSettings
from flimfuse.drivers.protocol import DetectorInfo, ExposureLost, Reading, Request
from flimfuse.drivers.spad512_link import Link

SIDE = 512
_BUFFER_BYTES = 2**29
_TRANSFER_S = 0.005
"""For one gate's image: half a megabyte, at a cautious 100 MB/s."""
_LATE_S = 1.0
"""A triggered sweep is timed on arrival, through the vendor's program. This holds until that is measured."""


class Spad512Options(Model):
    host: str = "127.0.0.1"
    port: int = Field(9999, ge=1, le=65535)
    steps: int = Field(ge=4, le=1000)
    step_ps: float = Field(ge=17)
    width_ns: int = Field(ge=6)
    offset_ps: int = Field(0, ge=0)
    bits: int = Field(8, ge=6, le=12)
    start_up_s: Positive = 60.0


class Spad512:
    """Each exposure is one sweep of the gate, asked for by its own command, and timed on this computer's
    clock.
    """

    def __init__(self, settings: RigSettings) -> None:
        self._options = options = Spad512Options.checked(settings.spad.options, "spad.options")
        self._triggered = settings.acquisition.trigger in ("camera", "external")
        self._link: Link | None = Link(options.host, options.port, options.start_up_s)
        if not self._link.laser_hz > 0:
            self._link.close()
            raise FlimfuseError("The SPAD512 sees no laser sync.")
        step_ns = options.step_ps / 1000
        self.info = DetectorInfo(
            (SIDE, SIDE, options.steps),
            bin_width_ns=step_ns,
            start_ns=options.offset_ps / 1000,
            period_ns=1e9 / self._link.laser_hz,
            gate_ns=options.width_ns,
            calibrated=True,  # the gated fit finds each pixel's skew and dark counts for itself
            readout_s=options.steps * _TRANSFER_S,
            late_s=_LATE_S if self._triggered else 0.0,
        )
        self._readings: queue.Queue[Reading | Exception] = queue.Queue()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def finished(self) -> bool:
        return not (self._thread and self._thread.is_alive()) and self._readings.empty()

    def start(self, request: Request) -> None:
        self._join()
        self._readings, self._stopping = queue.Queue(), threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(request, time.perf_counter()), name="spad512", daemon=True
        )
        self._thread.start()

    def read(self, timeout_s: float) -> Reading | None:
        try:
            item = self._readings.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(item, Exception):
            raise item
        return item

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self._join()
        self._hang_up()

    def _join(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join(1.0)
            if self._thread.is_alive():  # stuck in the middle of a sweep
                self._hang_up()
                self._thread.join()

    def _hang_up(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def _run(self, request: Request, started: float) -> None:
        try:
            self._sweep(request, started)
        except (FlimfuseError, OSError) as error:
            self._hang_up()
            lost = FlimfuseError(f"The connection to the SPAD512 failed: {error}")
            self._readings.put(error if isinstance(error, FlimfuseError) else lost)

    def _sweep(self, request: Request, started: float) -> None:
        o, size = self._options, 2 * SIDE * SIDE * self._options.steps
        link = self._link = self._link or Link(o.host, o.port, o.start_up_s)
        gate = f"{o.steps},{o.step_ps:g},0,{o.width_ns},{o.offset_ps},1,{int(self._triggered)},0,1"
        command = f"G,{o.bits},{request.exposure_ms / o.steps:g},1,{gate}"
        for number in range(request.triggers) if request.triggers else itertools.count():
            due = started + (0 if self._triggered else number / request.fps)
            if self._stopping.wait(max(0.0, due - time.perf_counter())):
                return
            asked = time.perf_counter()
            # A sweep that the trigger has yet to start can be abandoned; one that runs is waited for.
            data = link.capture(command, size, self._stopping if self._triggered else threading.Event())
            if data is None:
                self._hang_up()
                return
            if self._readings.qsize() * size > _BUFFER_BYTES:
                raise ExposureLost("The SPAD512's sweeps came faster than they could be written.")
            began = time.perf_counter() - request.exposure_ms / 1000 if self._triggered else asked
            gates = np.frombuffer(data, "<u2").reshape(o.steps, SIDE, SIDE)
            self._readings.put(Reading(np.ascontiguousarray(gates.transpose(1, 2, 0)), began - started))
