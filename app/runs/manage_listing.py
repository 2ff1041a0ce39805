"""What the runs in a folder are."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.disk import files_under
from flimfuse.storage.run.folder import is_run
from flimfuse.storage.run.lock import is_locked
from flimfuse.storage.run.reader import Run, open_run


@dataclass(frozen=True)
class RunSummary:
    """One run. If it cannot be opened, ``state`` says why, and ``created`` is None.

    ``length_s`` is from the first frame to the last. ``results`` names each set, and ends with the current.
    """

    path: Path
    size_mb: float
    state: str
    created: datetime | None = None
    frames: int = 0
    length_s: float = 0.0
    results: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()


def list_runs(folder: str | Path) -> list[RunSummary]:
    """The runs directly inside a folder, packed or not, oldest first. No image is read or verified."""
    folder = Path(folder).expanduser()
    if not (folder.is_dir() or is_run(folder)):
        raise FlimfuseError(f"There is no folder {folder}.")
    inside = [folder] if is_run(folder) else sorted(folder.iterdir())
    runs = [_summary(path) for path in inside if is_run(path) and not path.name.startswith(".")]
    return sorted(runs, key=lambda run: run.created.timestamp() if run.created else 0.0)


def size_mb(path: Path) -> float:
    total = 0
    for file in files_under(path) if path.is_dir() else [path]:
        with suppress(FileNotFoundError):  # a writer has just renamed it
            total += file.stat().st_size
    return total / 1e6


def _summary(path: Path) -> RunSummary:
    try:
        run = open_run(path)
        created = datetime.fromisoformat(run.info.created)
    except (FlimfuseError, ValueError) as error:
        return RunSummary(path, size_mb(path), f"unreadable: {error}")
    times_s = [frame.time_s for frame in run.frames] or [0.0]
    return RunSummary(
        path,
        size_mb(path),
        run_state(run),
        created,
        len(run),
        max(times_s) - min(times_s),
        tuple(results.name for results in run.result_sets),
        tuple(event.text for event in run.events if event.what == "mark"),
    )


def run_state(run: Run) -> str:
    """The first of these that holds."""
    if run.journal.damaged:
        return "damaged"
    if run.ended is None:
        return "recording" if is_locked(run.path) else "killed"
    if run.ended.error:
        return "ended early"
    if run.results is None:
        return "raw only"
    waiting = sum(not frame.processed for frame in run)
    return f"{waiting} unprocessed" if waiting else "finished"
