"""A whole SPAD driver, for a 48×32 array that sees one dye."""

import time

import numpy as np

from flimfuse.drivers.protocol import DetectorInfo, Reading


class LabSpad:
    def __init__(self, settings):
        self.info = DetectorInfo((48, 32, 125), counted=True, bin_width_ns=0.1, simulated=True)
        self._decay = 5 * np.exp(-((np.arange(125) - 10) % 125) * 0.1 / settings.spad.options["lifetime_ns"])
        self._next = self._last = 0

    @property
    def finished(self):
        return self._next >= self._last

    def start(self, request):
        self._fps, self._started = request.fps, time.monotonic()
        self._next, self._last = 0, request.triggers or float("inf")

    def read(self, timeout_s):
        if self.finished:
            return None
        wait_s = self._started + self._next / self._fps - time.monotonic()
        time.sleep(np.clip(wait_s, 0, timeout_s))
        if wait_s > timeout_s:
            return None
        counter, self._next = self._next, self._next + 1
        counts = np.random.default_rng(counter).poisson(self._decay, self.info.shape).astype(np.uint16)
        return Reading(counts, time_s=counter / self._fps, counter=counter)

    def stop(self):
        self._last = self._next

    def close(self):
        self.stop()
