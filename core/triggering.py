"""Records of how the two detectors' exposures lie against each other in time."""

from typing import Literal

from pydantic import Field

from flimfuse.core.geometry import Conditions
from flimfuse.core.model import Model
from flimfuse.core.settings import Trigger


class Triggering(Model):
    """What is known of a burst's triggers before its first exposure.

    ``source`` fires them, none before ``start_s``. The SPAD array's time less the camera's lies within
    ``lag_s`` for a right pair, when both come promptly. That range is ``measured``, or else the usual one.

    The other flags describe the SPAD array. It is ``counted`` if it numbers the triggers from 0, and
    ``timed`` if its times are good enough to show a missed one. It is ``armed`` if it takes no exposure
    until it is told to, and ``running`` if it was seen at work before that.

    ``blinks`` is how often the shutter is to blink in any case, or None if there is no light to cut.
    ``offset`` is the SPAD array's trigger that the camera's first exposure belongs to, if that is given.
    """

    source: Trigger
    start_s: float = 0.0
    lag_s: tuple[float, float] = (0.0, 0.0)
    measured: bool = False
    counted: bool = False
    timed: bool = True
    armed: bool = True
    running: bool = False
    blinks: int | None = None
    offset: int | None = None

    @property
    def fires_only_as_told(self) -> bool:
        """Whether the source fires a burst's triggers and no others."""
        return self.source == "camera" or (self.source == "spad" and self.armed)

    @property
    def may_be_spent(self) -> bool:
        """Whether it cannot be told how many to fire, but can be seen to have stopped at that number."""
        return self.source == "spad" and not self.armed


class Latencies(Model):
    """How late the detectors report their exposures, beyond the exposure itself.

    ``camera_s`` and ``spad_s`` are upper bounds. ``lag_s`` is the range of their difference, which is known
    much better.
    """

    format: Literal[1] = 1
    camera_s: float
    spad_s: float
    lag_s: tuple[float, float]
    conditions: Conditions = Field(default_factory=dict)
