"""Packing a run into one file, which is quick to copy, and opens as it is."""

import zipfile
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.runs.verify import Verdict, verify_run
from flimfuse.storage.disk import drafting, files_under, sync
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.lock import LOCK, is_locked


def pack_run(path: str | Path, out: str | Path, progress: Progress = silent) -> Verdict:
    """Write a run's files into a new ZIP file, and verify that file. The folder stays."""
    run, out = RunFolder(path), Path(out).expanduser()
    if run.packed:
        raise FlimfuseError(f"{path} is packed already.")
    if out.suffix.lower() != ".zip":
        raise FlimfuseError(f"The name of a packed run must end in .zip, unlike {out}.")
    busy = FlimfuseError(f"{path} is being written. Pack it when that is done.")
    if is_locked(run.path):
        raise busy
    journal_size = (run.path / JOURNAL).stat().st_size
    files = [file for file in files_under(run.path) if file != run.path / LOCK and file.suffix != ".partial"]
    files.sort(key=lambda file: (file.name != "zarr.json", len(file.parts), file))  # metadata first
    with drafting(out, outside=run.path) as draft, draft.open("wb") as packed:
        with zipfile.ZipFile(
            packed, "w", strict_timestamps=False
        ) as archive:  # chunks are compressed already
            for done, file in enumerate(files):
                progress("Packing", done / len(files))
                archive.write(file, file.relative_to(run.path))
        packed.flush()
        sync(packed.fileno())
        if (run.path / JOURNAL).stat().st_size != journal_size:
            raise busy
    return verify_run(out, progress)
