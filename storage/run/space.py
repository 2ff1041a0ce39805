"""Free space on the disk that holds, or will hold, a path."""

import shutil
from pathlib import Path

from flimfuse.core.errors import FlimfuseError


def free_gb(path: Path) -> float:
    path = path.absolute()
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free / 1e9


def check_reserve(path: Path, reserve_gb: float) -> None:
    if (free := free_gb(path)) < reserve_gb:
        raise FlimfuseError(
            f"The disk of {path} has {free:.2f} GB free, which is under the reserve of {reserve_gb:g} GB "
            "(daemon.reserve_gb). Free some space."
        )
