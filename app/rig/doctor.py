"""Checking a rig before it is trusted with a sample."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from flimfuse.acquisition.focusing import autofocus_methods
from flimfuse.acquisition.readiness import assess, move_calibration
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.triggering import measured_latencies, pair_by, planned_request
from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Channel
from flimfuse.core.job import Calibrations
from flimfuse.core.plan import Plan
from flimfuse.core.settings import RigSettings
from flimfuse.core.sockets import listening
from flimfuse.processing.pipeline import check_recipe
from flimfuse.registration.camera_region import region_advice
from flimfuse.rig.latency import latency_summary, no_latency_reason
from flimfuse.rig.trigger_trial import Level, diagnose, take_trial
from flimfuse.rig.wiring import open_rig
from flimfuse.storage.calibration_folder import calibration_path
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Exposure
from flimfuse.storage.run.space import duration_text, expected_result_mb, room_s, size_text
from flimfuse.storage.run.writer import RunWriter

OLD_DAYS = 30
_WRITTEN_PAIRS = 30


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str


def examine(settings: RigSettings) -> Iterator[Finding]:
    """Open the devices, take a few pairs with the shutter open, and time the disk on them."""
    with ExitStack() as stack:
        try:
            subject = "settings"
            check_recipe(settings.processing)
            subject = "address"
            stack.enter_context(listening(settings.daemon.address, settings.daemon.keys))
            yield Finding("ok", subject, f"{settings.daemon.address} is free.")
            subject = "devices"
            rig = stack.enter_context(open_rig(settings))
            yield from _devices(rig)
            yield from _calibrations(rig)
            subject = "disk"
            settings.data_folder.mkdir(parents=True, exist_ok=True)
            scratch = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix=".doctor-", dir=settings.data_folder))
            )
            subject = "triggering"
            yield from _latency(rig)
            trial = take_trial(rig, scratch / "trial")
            level, text = diagnose(rig, trial)
            yield Finding(level, subject, text)
            subject = "disk"
            yield from _disk(settings, trial, scratch / "timed")
        except (FlimfuseError, OSError) as error:
            yield Finding("FAIL", subject, str(error))


def _devices(rig: Rig) -> Iterator[Finding]:
    core, camera, spad = rig.microscope.core, rig.camera.info, rig.spad.info
    yield Finding("ok", "adapters", f"{core.getAPIVersionInfo()}.")
    found = f"Camera {shape_text(camera.shape)}; SPAD array {shape_text(spad.shape)}."
    yield Finding("ok", "devices", found + " They are simulated." * rig.simulated)
    if names := rig.presets.names():
        yield Finding("ok", "channels", f"The group {rig.presets.group} has {', '.join(names)}.")
    if methods := autofocus_methods(rig):
        yield Finding("ok", "autofocus", f"Plans can use the {' or the '.join(methods)} one.")
    if not core.getShutterDevice():
        yield Finding(
            "warn",
            "shutter",
            "There is none, so the light cannot be cut. Set a default shutter in the .cfg file.",
        )


def _calibrations(rig: Rig) -> Iterator[Finding]:
    """Of each channel in the rig file, or else of the present one."""
    settings, now = rig.settings, rig.circumstances()
    now = now.changed(channels=rig.listed_channels() or None)
    ready = assess(settings, now, rig.built_in)
    with_lifetimes = [channel for channel in now.channels if not channel.camera_only]
    for step in ("timing", "registration", "camera"):
        if step in ready.problems:
            yield Finding("FAIL", step, ready.problems[step])
        elif step == "camera" or len(with_lifetimes) <= 1:
            yield _age(settings, step, *with_lifetimes[:1])
        else:
            for channel in with_lifetimes:
                found = _age(settings, step, channel)
                yield replace(found, text=f"{channel.name}: {found.text}")
    if ready.registration and (advice := region_advice(ready.registration)):
        yield Finding("ok", "region", advice)
    try:
        move_calibration(settings, now, rig.built_in, settings.scan.mover)
        yield _age(settings, settings.scan.mover)
    except FlimfuseError as error:
        yield Finding("warn", "move", f"{error} Only double scans and stitching need it.")


def _age(settings: RigSettings, step: str, channel: Channel | None = None) -> Finding:
    path = calibration_path(settings.calibration_folder, step, channel)
    if (
        step == "registration"
        and not path.exists()
        and calibration_path(settings.calibration_folder, step).exists()
    ):
        advice = f'flimfuse calibrate registration --channel "{channel}"'
        return Finding("warn", step, f"It is not this channel's own. For that, run `{advice}`.")
    if not path.exists():
        return Finding("ok", step, "No file, and none is needed.")
    days = (time.time() - path.stat().st_mtime) / 86400
    if days > OLD_DAYS:
        return Finding("warn", step, f"Calibrated {days:.0f} days ago. Renew it with `flimfuse calibrate`.")
    return Finding("ok", step, f"Calibrated {days:.0f} days ago, under the present settings.")


def _latency(rig: Rig) -> Iterator[Finding]:
    if pair_by(rig) != "evidence":
        return
    if found := measured_latencies(rig, planned_request(rig, Plan())):
        yield Finding("ok", "latency", f"As measured, {latency_summary(found)}.")
    else:
        advice = no_latency_reason(rig) or "Run `flimfuse calibrate latency`."
        yield Finding("warn", "latency", f"Not measured under the present settings. {advice}")


def _disk(settings: RigSettings, trial: Run, path: Path) -> Iterator[Finding]:
    planned = settings.acquisition.fps
    pair = {name: trial.exposure(name, taken[-1].index) for name, taken in trial.exposures.items()}
    with RunWriter.create(path, Calibrations(), simulated=True, streams=trial.info.streams) as writer:

        def write(name: str) -> None:
            for _ in range(_WRITTEN_PAIRS):
                writer.commit(Exposure(detector=name, index=writer.write_exposure(name, pair[name])))

        started = time.perf_counter()
        with ThreadPoolExecutor(len(pair)) as pool:
            list(pool.map(write, pair))
        fps = _WRITTEN_PAIRS / (time.perf_counter() - started)
    speed = f"It takes {fps:.0f} pairs a second, for {planned:g} planned."
    advice = " Lower acquisition.fps, or move data_folder to a faster disk."
    yield (
        Finding("ok", "disk speed", speed)
        if fps > 1.5 * planned
        else Finding("warn" if fps > planned else "FAIL", "disk speed", speed + advice)
    )
    raw_mb, result_mb = writer.frame_mb(False), expected_result_mb(trial.results)
    minutes = room_s(path, settings.daemon.reserve_gb, (raw_mb + result_mb) * planned) / 60
    room = (
        f"A frame takes {size_text(raw_mb + result_mb)}, of which {size_text(raw_mb)} is raw data. "
        f"At {planned:g} a second the disk lasts {duration_text(60 * minutes)}."
    )
    yield (
        Finding("ok", "disk space", room)
        if minutes > 10
        else Finding("warn" if minutes > 1 else "FAIL", "disk space", f"{room} Free some space.")
    )
