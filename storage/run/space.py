"""Free space on the disk that holds, or will hold, a path, and how long it lasts."""

import math
import shutil
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.run.records import ResultSet

_RESULT_BYTES = 1.25  # for each pixel of each image, once rounded and compressed, with its share of the sums


def free_gb(path: Path) -> float:
    path = path.absolute()
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free / 1e9


def check_reserve(path: Path, reserve_gb: float) -> None:
    if (free := free_gb(path)) < reserve_gb:
        raise FlimfuseError(
            f"The disk of {path} has {free:.2f} GB free, which is under the reserve of {reserve_gb:g} GB "
            "(daemon.reserve_gb). Free some space."
        )


def expected_result_mb(results: ResultSet | None) -> float:
    """The size of a frame's result, for as long as there is none to measure."""
    return _RESULT_BYTES * math.prod(results.shape) * len(results.outputs) / 1e6 if results else 0.0


def room_s(path: Path, reserve_gb: float, mb_per_s: float) -> float:
    """How long the disk lasts until it is down to its reserve."""
    return max(0.0, free_gb(path) - reserve_gb) * 1000 / mb_per_s


def size_text(mb: float) -> str:
    unit, size = next((item for item in (("TB", 1e6), ("GB", 1e3)) if mb >= item[1]), ("MB", 1.0))
    return f"{mb / size:.{2 if mb < size else 1}f} {unit}"


def duration_text(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"
