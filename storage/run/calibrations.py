"""The calibrations that a run carries: groups of small arrays, of one chunk each."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations
from flimfuse.storage.disk import make_folder
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.records import CalibrationSet

CALIBRATION = "calibration"


def write_calibrations(run: Path, calibrations: Calibrations, known: list[int]) -> CalibrationSet:
    """Put them on disk under a number that is neither ``known`` nor a folder's, and return their record."""
    make_folder(run / CALIBRATION)
    used = known + [int(path.name) for path in (run / CALIBRATION).iterdir() if path.name.isdecimal()]
    groups = calibrations.to_arrays()
    listed = {
        key: {name: (a.dtype.name, a.shape) for name, a in part.items()} for key, part in groups.items()
    }
    record = CalibrationSet(number=max(used, default=-1) + 1, arrays=listed)
    make_folder(run / CALIBRATION / str(record.number))
    for (group, name), array in arrays_of(run, record).items():
        make_folder(array.path.parent)
        make_folder(array.path)
        if (values := groups[group][name]).size:
            array.write(0, np.moveaxis(values, 1, -1) if values.ndim == 4 else values)
    return record


def read_calibrations(run: Path, record: CalibrationSet) -> Calibrations:
    groups: dict[str, dict[str, np.ndarray]] = {group: {} for group in record.arrays}
    for (group, name), array in arrays_of(run, record).items():
        values = array.read(0) if all(array.chunk) else np.empty(array.chunk, array.dtype)
        groups[group][name] = np.moveaxis(values, -1, 1) if values.ndim == 4 and values.size else values
    return Calibrations.from_arrays(groups)


def arrays_of(run: Path, record: CalibrationSet) -> dict[tuple[str, str], Array]:
    return {
        (group, name): Array(run / CALIBRATION / str(record.number) / group / name, shape, np.dtype(dtype))
        for group, arrays in record.arrays.items()
        for name, (dtype, shape) in arrays.items()
    }


def record_from_metadata(run: Path, number: int) -> CalibrationSet:
    """For calibrations with no record: those of formats 1 and 2, or behind a damaged line."""
    folder = run / CALIBRATION / str(number)

    def node(*names: str) -> dict[str, Any]:
        return json.loads(folder.joinpath(*names, "zarr.json").read_bytes())

    try:
        arrays = {
            group: {
                name: (np.dtype(node(group, name)["data_type"]).name, node(group, name)["shape"])
                for name in node(group)["attributes"]["members"]
            }
            for group in node()["attributes"]["members"]
        }
        return CalibrationSet(number=number, arrays=arrays)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise FlimfuseError(f"A zarr.json under {folder} is damaged or missing.") from error
