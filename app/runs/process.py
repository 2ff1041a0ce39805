"""Making, finishing or redoing a stored run's results."""

from pathlib import Path
from typing import Any

from flimfuse.acquisition.framing import lost_frames, unfinished_records
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import load_settings
from flimfuse.processing.runtime.executors import Engine
from flimfuse.runs.frames import process_frames
from flimfuse.runs.recipes import begin_wanted
from flimfuse.runs.volumes import process_volume
from flimfuse.storage.run.pyramids import add_pyramids
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.writer import RunWriter


def process_run(
    path: str | Path,
    preset: str | None = None,
    *,
    rig: str | Path | None = None,
    engine: Engine | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> Run:
    """Give every stored frame a result, and return the run. Raw data and earlier results are kept.

    With no options, an unfinished run is finished as it was begun, and a finished one redone with ``best``.
    ``changes`` are settings of the rig file's ``[processing]``, such as ``method`` or ``options``. Those not
    given stay as they were, and ``unset`` lists those that go back to their defaults.
    ``rig`` names a rig file whose calibrations and fit replace those that the run was recorded with.
    ``engine`` is where the work is done: this process, or ``processing.runtime.executors.cluster(address)``.
    Raises FlimfuseError, after doing the others, if any frame fails.
    """
    changes = {name: value for name, value in (changes | {"preset": preset}).items() if value is not None}
    settings = load_settings(rig) if rig else None
    with RunWriter(path) as writer:
        if writer.folder.journal.damaged and (lost := lost_frames(writer.path)):
            writer.commit(*lost)
        if missing := unfinished_records(writer.path):
            writer.commit(*missing)
        begin_wanted(writer, run := open_run(path), settings, changes)
        if run.camera_only and writer.result_sets[-1].recipe.options.joins_planes:
            tried, failures = process_volume(writer, run, progress)
        else:
            tried, failures = process_frames(writer, run, engine or Engine(), progress)
    add_pyramids(path, progress)
    if failures:
        which = (
            f"{len(failures)} of {tried} frames failed. Frame {failures[0].frame}: " if len(run) > 1 else ""
        )
        raise FlimfuseError(which + failures[0].error)
    return open_run(path)
