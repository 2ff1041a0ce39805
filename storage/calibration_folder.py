"""A rig's calibrations, under fixed names in one folder."""

import json
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import MoveCalibration, Registration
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
_Kind = TypeVar("_Kind", SpadCalibration, CameraCalibration, Registration, MoveCalibration, Latencies)


def load_calibration(path: Path, kind: type[_Kind]) -> _Kind:
    if issubclass(kind, SpadCalibration | CameraCalibration):
        return kind.load(path)
    try:
        return kind.checked(json.loads(read_text(path)), str(path))
    except json.JSONDecodeError as error:
        raise FlimfuseError(f"{path} is not valid JSON: {error}.") from None


def find_calibration(folder: Path, step: str, kind: type[_Kind]) -> _Kind | None:
    """The result of one calibration step, or None if it has not been done."""
    path = folder / FILES[step]
    return load_calibration(path, kind) if path.exists() else None


def keep_calibration(folder: Path, step: str, calibration: Calibration) -> Path:
    """Make this the step's current result. The one before it moves to ``earlier/``."""
    path = folder / FILES[step]
    folder.mkdir(parents=True, exist_ok=True)
    if path.exists():
        (folder / "earlier").mkdir(exist_ok=True)
        rename(path, folder / "earlier" / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{path.name}")
    if isinstance(calibration, Registration | MoveCalibration | Latencies):
        write_file(path, calibration.model_dump_json(indent=1).encode())
    else:
        calibration.save(path)
    return path
