"""A rig's calibrations, under fixed names in one folder.

Timing and registration belong to the channel that they were made in, which they record. The first channel to
be calibrated has its files at the top, and each other one under ``channels/GROUP/NAME``.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Channel, MoveCalibration, Registration
from flimfuse.core.text import read_text
from flimfuse.core.triggering import Latencies
from flimfuse.storage.disk import rename, write_file

Calibration = SpadCalibration | CameraCalibration | Registration | MoveCalibration | Latencies
FILES = {
    "timing": "timing.npz",
    "camera": "camera.npz",
    "registration": "registration.json",
    "stage": "stage.json",
    "shifter": "shifter.json",
    "latency": "latency.json",
}
_BY_CHANNEL: dict[str, type[Any]] = {"timing": SpadCalibration, "registration": Registration}
_MADE_IN = "channel"
_Any = TypeVar("_Any", bound=Calibration)
_Kind = TypeVar("_Kind", SpadCalibration, CameraCalibration, Registration, MoveCalibration, Latencies)


def load_calibration(path: Path, kind: type[_Kind]) -> _Kind:
    if issubclass(kind, SpadCalibration | CameraCalibration):
        return kind.load(path)
    try:
        return kind.checked(json.loads(read_text(path)), str(path))
    except json.JSONDecodeError as error:
        raise FlimfuseError(f"{path} is not valid JSON: {error}.") from None


def calibration_path(folder: Path, step: str, channel: Channel | None = None) -> Path:
    """Where a step's result is, or is to go.

    A file that records no channel holds for the rig as it is found, but for no channel that was chosen.
    """
    top = folder / FILES[step]
    if channel is None or step not in _BY_CHANNEL:
        return top
    own = folder.joinpath("channels", *map(_as_folder, (channel.group, channel.name)), top.name)
    with suppress(FlimfuseError):  # a missing or damaged file at the top is for whichever channel comes next
        made_in = load_calibration(top, _BY_CHANNEL[step]).conditions.get(_MADE_IN)
        if made_in != str(channel) and (made_in or channel.chosen):
            return own
    return own if own.exists() else top


def find_calibration(
    folder: Path, step: str, kind: type[_Kind], channel: Channel | None = None
) -> _Kind | None:
    """The result of one calibration step, or None if it has not been done."""
    path = calibration_path(folder, step, channel)
    return _made_in(load_calibration(path, kind), None) if path.exists() else None


def keep_calibration(
    folder: Path, step: str, calibration: Calibration, channel: Channel | None = None
) -> Path:
    """Make this the step's current result. The one before it moves to ``earlier/`` beside it."""
    path = calibration_path(folder, step, channel)
    calibration = _made_in(calibration, channel if step in _BY_CHANNEL else None)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        (earlier := path.with_name("earlier")).mkdir(exist_ok=True)
        rename(path, earlier / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{path.name}")
    if isinstance(calibration, SpadCalibration | CameraCalibration):
        calibration.save(path)
    else:
        write_file(path, calibration.model_dump_json(indent=1).encode())
    return path


def _made_in(calibration: _Any, channel: Channel | None) -> _Any:
    conditions = {name: value for name, value in calibration.conditions.items() if name != _MADE_IN}
    conditions |= {_MADE_IN: str(channel)} if channel else {}
    if conditions == calibration.conditions:
        return calibration
    if isinstance(calibration, SpadCalibration | CameraCalibration):
        return replace(calibration, conditions=conditions)
    return cast(_Any, calibration.changed(conditions=conditions))


def _as_folder(name: str) -> str:
    """Never a path of its own."""
    return quote(name, safe="").replace(".", "%2E")
