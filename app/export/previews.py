"""A preview keeps only its latest frames, and deletes them as it goes. It is exported from a copy."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flimfuse.storage.disk import writing
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.reader import Run, StoredFrame, open_run


def is_preview(run: Run) -> bool:
    return bool(run.info.settings.get("plan", {}).get("preview"))


@contextmanager
def held_still(path: str | Path, results: str | None) -> Iterator[tuple[Run, int]]:
    """A run, or a copy if it is a preview, and the first frame from which on none has been let go."""
    if not is_preview(preview := open_run(path, results)):
        yield preview, 0
        return
    with tempfile.TemporaryDirectory(prefix="flimfuse-", ignore_cleanup_errors=True) as folder:
        copy = Path(folder, preview.path.absolute().name)
        with writing(copy):
            (copy / JOURNAL).parent.mkdir(parents=True)
            shutil.copyfile(preview.path / JOURNAL, copy / JOURNAL)  # first, so it commits no later file
            shutil.copytree(preview.path, copy, copy_function=_copy_if_there, dirs_exist_ok=True)
        run = open_run(copy, results)
        yield run, next((frame.record.index + 1 for frame in reversed(run) if not _whole(frame)), 0)


def _copy_if_there(source: str, target: str) -> None:
    if not Path(target).exists():
        with suppress(FileNotFoundError):
            shutil.copyfile(source, target)


def _whole(frame: StoredFrame) -> bool:
    run, record = frame.run, frame.record
    exposures = (item for shot in record.shots for item in shot.exposures.items())
    files = [run.raw_array(name).file(index) for name, indices in exposures for index in indices]
    if run.results and frame.processed:
        names = run.results.outputs if record.camera_only else run.array_names(run.results)
        files += [run.result_array(run.results, name).file(record.index) for name in names]
    return all(file.exists() for file in files)
