"""A run has one writer at a time. The system frees the lock if its holder dies."""

from pathlib import Path

import filelock

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.disk import writing

LOCK = Path("records", "writer.lock")


def take_lock(run: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(run / LOCK, timeout=0, thread_local=False)
    with writing(run):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FlimfuseError(
                f"{run} is being written by a daemon or by `flimfuse process`. "
                "Wait for it, or make the daemon let go with `flimfuse stop`."
            ) from None
    return lock


def is_locked(run: Path) -> bool:
    """Whether a writer is at work. None can be where the lock cannot be written."""
    if not (run / LOCK).exists():
        return False
    try:
        with filelock.FileLock(run / LOCK, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)
