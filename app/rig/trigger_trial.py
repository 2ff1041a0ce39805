"""What a short trial run says about the triggering. Each fault is told from the exposures' own times."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import Literal

from flimfuse.acquisition.checked_pairing import BLINKED, DEAF, UNSETTLED
from flimfuse.acquisition.pairing import NAMES
from flimfuse.acquisition.recorder import record
from flimfuse.acquisition.rhythm import RATE_TOLERANCE
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.triggering import planned_request
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.plan import Plan
from flimfuse.drivers.protocol import READOUT_S
from flimfuse.storage.run.reader import Run, open_run

TRIGGERS = 20
"""Enough to show a rate, and to leave room for a blink."""
Level = Literal["ok", "warn", "FAIL"]


def take_trial(rig: Rig, path: Path) -> Run:
    """The run, even if it failed, as long as both detectors gave something to judge by."""
    try:
        return record(rig.with_settings(channels={}), Plan(frames=TRIGGERS), path)
    except FlimfuseError as error:
        with suppress(FlimfuseError):
            run = open_run(path)
            if all(len(exposures) > 2 for exposures in run.exposures.values()) and not len(run):
                return run
        raise error


def diagnose(rig: Rig, trial: Run) -> tuple[Level, str]:
    lost = [drop for drop in trial.dropped if drop.cause != BLINKED]
    if lost:
        return "FAIL", f"{len(trial)} of {TRIGGERS} pairs came whole. {_cause(rig, trial, lost[0].cause)}"
    fps = 1 / _step_s(trial, "spad")
    if rig.spad.info.timed and abs(fps / rig.settings.acquisition.fps - 1) > 0.1:
        return "FAIL", f"Pairs come at {fps:.3g} a second. Set acquisition.fps to that, or fix the trigger."
    if trial.dropped:
        return "warn", "Only a blink shows the pairs, which costs frames. Run `flimfuse calibrate latency`."
    if rig.settings.acquisition.trigger == "software":
        return "warn", "Without a trigger wire, a pair's exposures may be half an interval apart."
    return "ok", f"{len(trial)} whole pairs, at {rig.settings.acquisition.fps:.3g} a second."


def _cause(rig: Rig, trial: Run, first: str) -> str:
    request, source = planned_request(rig, Plan()), rig.settings.acquisition.trigger
    camera_s, spad_s, interval_s = _step_s(trial, "camera"), _step_s(trial, "spad"), 1 / request.fps
    in_step = abs(camera_s / interval_s - max(1, round(camera_s / interval_s))) < RATE_TOLERANCE
    if not in_step and abs(camera_s / spad_s - 1) < RATE_TOLERANCE:
        knob = "Set camera.rate_property" if source == "camera" else "Fix the trigger's rate"
        return f"Both detectors run at {1 / camera_s:.3g} a second. {knob}, or set acquisition.fps to that."
    if source == "software" and camera_s > interval_s * (1 + RATE_TOLERANCE):
        return f"The camera manages only {1 / camera_s:.3g} frames a second. Shorten the exposure."
    if not in_step and source in ("spad", "external"):
        return (
            f"The camera runs freely, at {1 / camera_s:.3g} a second, and ignores the trigger. "
            "Set its trigger mode in camera.properties."
        )
    if camera_s > 1.5 * interval_s and any(drop.cause == DEAF for drop in trial.dropped):
        return (
            f"An exposure of {request.exposure_ms:.3g} ms leaves the camera no time to read out, so it "
            f"misses triggers. Leave {1000 * READOUT_S:.0f} ms of the interval free, or use its overlap mode."
        )
    if first == UNSETTLED:
        shutter = rig.microscope.core.getShutterDevice()
        advice = (
            "Use a bright sample, and run" if shutter else "Give the .cfg file a default shutter, and run"
        )
        return (
            f"The times do not show which exposures belong together. {advice} `flimfuse calibrate latency`."
        )
    if late := _late_start(trial):
        return f"{late} Arm it sooner, or let it be the source of the trigger."
    return f"{first} Check the trigger cable, the camera's trigger mode and acquisition.trigger."


def _late_start(trial: Run) -> str | None:
    """If one detector lacks the first triggers, and no others are lost before the last pair."""
    if not trial.frames:
        return None
    first, last = (frame.shots[0].exposures for frame in (trial.frames[0], trial.frames[-1]))
    lone = [
        (name, indices[0])
        for drop in trial.dropped
        for name, indices in drop.exposures.items()
        if indices and not all(drop.exposures.values()) and indices[0] < last[name][0]
    ]
    if not lone or len({name for name, _ in lone}) > 1 or any(index > first[name][0] for name, index in lone):
        return None
    late = next(NAMES[name] for name in NAMES if name != lone[0][0])
    return f"The {late} starts late, and misses the first {len(lone)} of the triggers."


def _step_s(trial: Run, detector: str) -> float:
    """The usual time from one exposure to the next, or the interval if there is only one."""
    times = [exposure.reported_s for exposure in trial.exposures[detector]]
    steps = [later - earlier for earlier, later in pairwise(times) if later > earlier]
    return median_low(steps) if steps else trial.info.interval_s or 1.0
