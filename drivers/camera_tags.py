"""When a camera's frame was taken, and its number, from whichever tags its Micro-Manager adapter adds."""

import re
from collections.abc import Mapping

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.settings import CameraSettings

COUNTERS = {"PVCAM-FrameNr": 1}
"""Vendors' frame counters, and where they start. Andor's is the adapter's loop index, and PCO adds none."""
ARRIVAL = "ElapsedTime-ms"
CLOCKS = {
    "PVCAM-FMD-TimestampBofPs": 1e-12,
    "PVCAM-FMD-TimestampBofNs": 1e-9,
    "PVCAM-TimeStampBOF": 1e-4,
    "ElapsedTime-ms(HW)": 1e-3,
    ARRIVAL: 1e-3,
}
"""How the tags that hold a time end, best first, and their units in seconds. Andor's starts with its name."""
_CLOCK_ERROR = 2e-4
"""How much slower than the computer's a camera's clock may run."""
_PLAIN_NUMBER = re.compile(r"\d+(\.\d*)?(?=\s|$)")
"""Andor adds a remark after it, and changes to a short exponent form that is too coarse to use."""


class Tags:
    """Reads the frames of one sequence, which had started by ``started_s``."""

    def __init__(self, settings: CameraSettings, started_s: float) -> None:
        self._settings, self._started_s = settings, started_s
        self._last: tuple[dict[str, float], float] | None = None

    @property
    def clocked(self) -> bool:
        """Whether the latest frame had a time of the camera's own."""
        return bool(self._last and self._last[0].keys() - {ARRIVAL})

    def counter(self, tags: Mapping[str, str]) -> int | None:
        """From 0. It shows frames that were lost on the way, but seldom a missed trigger."""
        key, first = self._settings.counter_key, self._settings.counter_start
        if key is None:
            return next((int(tags[name]) - start for name, start in COUNTERS.items() if name in tags), None)
        if key not in tags:
            raise FlimfuseError(
                f"The camera's images have no tag {key!r} (camera.counter_key). They have: {', '.join(tags)}."
            )
        return int(float(tags[key])) - first

    def arrived_s(self, tags: Mapping[str, str], now_s: float, exposure_s: float) -> float:
        """The computer's time by which the frame is known to have ended.

        A camera's clock gives only the step from the frame before, and no frame ends after it is read.
        """
        clocks = {
            ending: float(number[0]) * unit_s
            for ending, unit_s in CLOCKS.items()
            for name in tags
            if name.endswith(ending) and (number := _PLAIN_NUMBER.match(tags[name]))
        }
        known_s = now_s
        if self._last:
            before, before_s = self._last
            steps = (
                time_s - before[name] for name, time_s in clocks.items() if time_s > before.get(name, time_s)
            )
            known_s = before_s + next(steps, now_s - before_s) * (1 + _CLOCK_ERROR)
        elif clocks.get(ARRIVAL, 0.0) > 0.9 * exposure_s:  # so it does not count from the first frame
            known_s = self._started_s + clocks[ARRIVAL]
        self._last = clocks, min(known_s, now_s)
        return self._last[1]
