"""The simulated rig's channels, which differ as two lasers with their filters and dyes do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SimulatedChannel:
    """Its laser is ``delay_ns`` later than the first's, and its filters shift the camera's picture by (y, x).

    The sample's lifetimes are multiplied by ``lifetime_scale``. The reference dye's is the same in all.
    """

    delay_ns: float = 0.0
    shift_px: tuple[float, float] = (0.0, 0.0)
    lifetime_scale: float = 1.0


CHANNELS = {
    "GFP": SimulatedChannel(),
    "mCherry": SimulatedChannel(delay_ns=0.8, shift_px=(6.0, -4.0), lifetime_scale=0.6),
}
FIRST_CHANNEL = next(iter(CHANNELS))
