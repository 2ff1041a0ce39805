"""Measuring how late each detector reports, on a run in which blinks of the shutter show the true pairs."""

from pathlib import Path

import numpy as np

from flimfuse.acquisition.blinks import MOST_BLINKS
from flimfuse.acquisition.checked_pairing import BLINKED, UNSETTLED
from flimfuse.acquisition.dips import find_dips
from flimfuse.acquisition.numbering import Numbered
from flimfuse.acquisition.recorder import record
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.triggering import latency_conditions, pair_by, planned_request
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.plan import Plan
from flimfuse.core.triggering import Latencies
from flimfuse.storage.run.journal import JournalReader
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Blink

TRIGGERS = 50
"""Room for three blinks, each of about seven triggers, and for as many whole pairs."""
_USUAL = (0.1, 0.9)
"""The quantiles of the lag that are kept. The range is then doubled, for what so short a run cannot show."""
_LEAST_MARGIN_S = 0.004
"""The camera is polled this often."""


def no_latency_reason(rig: Rig) -> str | None:
    """Why this rig's latencies need not or cannot be measured, if that is so."""
    if pair_by(rig) != "evidence":
        by_count = pair_by(rig) == "counter"
        return "Both detectors count the triggers." if by_count else "There is no trigger wire to measure by."
    return None if rig.microscope.core.getShutterDevice() else "There is no shutter to blink."


def measure_latencies(rig: Rig, path: Path) -> Latencies:
    """Record a run at ``path``, at the rig file's rate and exposure."""
    plan = Plan(frames=TRIGGERS)
    try:
        run = record(rig.with_settings(channels={}), plan, path, blinks=MOST_BLINKS)
    except FlimfuseError as error:
        if UNSETTLED not in str(error):
            raise
        raise FlimfuseError(
            "The detectors did not both show the shutter's blinks. Check that the default shutter of the "
            ".cfg file cuts the light, and use a brighter sample."
        ) from None
    if len(run) < TRIGGERS / 4:
        cause = next((drop.cause for drop in run.dropped if drop.cause != BLINKED), BLINKED)
        raise FlimfuseError(f"Only {len(run)} of {TRIGGERS} pairs came whole. {cause}")
    low_s, high_s = np.quantile([_lag_s(run, frame.shots[0].exposures) for frame in run.frames], _USUAL)
    margin_s = (high_s - low_s) / 2 + _LEAST_MARGIN_S
    camera_s = _camera_latency_s(run)
    return Latencies(
        camera_s=camera_s,
        spad_s=max(0.0, camera_s + high_s),
        lag_s=(low_s - margin_s, high_s + margin_s),
        conditions=latency_conditions(rig, planned_request(rig, plan)),
    )


def latency_summary(found: Latencies) -> str:
    low_ms, high_ms = (1000 * lag_s for lag_s in found.lag_s)
    return (
        f"the camera reports up to {1000 * found.camera_s:.0f} ms late and the SPAD array up to "
        f"{1000 * found.spad_s:.0f} ms, which is {low_ms:.0f} to {high_ms:.0f} ms after the camera"
    )


def _lag_s(run: Run, pair: dict[str, tuple[int, ...]]) -> float:
    camera_s, spad_s = (run.exposures[name][pair[name][0]].reported_s for name in ("camera", "spad"))
    return spad_s - camera_s


def _camera_latency_s(run: Run) -> float:
    """The first frame to show a change of the light whole began after it, so it is at most this late."""
    frames = [frame for frame in run.exposures["camera"] if frame.light is not None]
    dips = find_dips([Numbered(frame, number, frame.time_s) for number, frame in enumerate(frames)])
    shown_s = [frames[edge.triggers[0]].time_s for dip in dips for edge in (dip.closing, dip.opening)]
    changed_s = [item.time_s for item in JournalReader(run.path).read() if isinstance(item, Blink)]
    return max(0.0, min(shown - changed for shown, changed in zip(shown_s, changed_s, strict=False)))
