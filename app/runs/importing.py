"""Files become a run, and the run is processed: the one way in for every command that takes files."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations
from flimfuse.core.progress import Progress, silent
from flimfuse.core.recipe import Recipe
from flimfuse.runs.process import process_run
from flimfuse.runs.raw import Raw
from flimfuse.runs.recipes import checked_images
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import Ended
from flimfuse.storage.run.writer import RunWriter

if TYPE_CHECKING:
    from flimfuse.processing.runtime.executors import Engine


@dataclass(frozen=True, eq=False)
class Import:
    """The run to make. ``sources`` name its files, so that it can be carried on.

    If it fails before it holds any result, it is taken away again. A ``resumable`` one outlasts Ctrl-C.
    """

    out: Path
    recipe: Recipe
    sources: dict[str, Any]
    interval_s: float | None = None
    simulated: bool = False
    resumable: bool = False

    def begun(self) -> Run | None:
        """What an earlier call made of the same sources, if anything. Runs of format 2 state fewer."""
        if not os.path.lexists(self.out):
            return None
        with suppress(FlimfuseError):
            said = (run := open_run(self.out)).info.settings
            if said and all(self.sources.get(key) == value for key, value in said.items()):
                return run
        raise FlimfuseError(
            f"{self.out} already exists, made from other files or with other options for them, "
            "and is never overwritten. Choose another name."
        )

    def run(
        self,
        frames: Iterable[Raw],
        count: int,
        grid: Registration,
        calibrations: Calibrations,
        progress: Progress = silent,
        engine: "Engine | None" = None,
    ) -> Run:
        """Store those ``frames`` that the run still lacks of its ``count``, one at a time, and process it."""
        new: list[Path] = []
        try:
            if first := next(frames := iter(frames), None):
                new += takewhile(lambda path: not os.path.lexists(path), [self.out, *self.out.parents])
                with self._writer(first, grid, calibrations) as writer:
                    for raw in chain([first], frames):
                        progress("Importing", writer.folder.lengths["frames"] / count)
                        writer.add_frame(raw.exposures(), raw.shot(), **raw.place)
                    writer.commit(Ended())
            return self.process(progress, engine)
        except BaseException as error:
            if new and (isinstance(error, Exception) or not self.resumable) and not _has_a_result(self.out):
                shutil.rmtree(self.out, ignore_errors=True)  # made just now, from files that are still there
                with suppress(OSError):
                    for folder in new[1:]:
                        folder.rmdir()
            raise

    def process(self, progress: Progress, engine: "Engine | None" = None) -> Run:
        changes = self.recipe.given() | {"files": None}  # the run holds them
        run = process_run(self.out, **changes, engine=engine, progress=progress)
        if not _has_a_result(self.out):
            raise FlimfuseError("No pixel has a lifetime: the input holds no decay.")
        return run

    @contextmanager
    def _writer(self, first: Raw, grid: Registration, calibrations: Calibrations) -> Iterator[RunWriter]:
        streams = first.streams()
        images = checked_images(self.recipe, streams, None if first.camera is None else len(first.camera))
        info = {
            "simulated": self.simulated,
            "interval_s": self.interval_s,
            "settings": self.sources,
        }
        fresh = self.begun() is None
        writer = (
            RunWriter.create(self.out, calibrations, streams=streams, **info)
            if fresh
            else RunWriter(self.out)
        )
        with writer:
            if not writer.result_sets:
                writer.begin_results(self.recipe, (grid,), images=images)
            yield writer


def _has_a_result(path: Path) -> bool:
    with suppress(FlimfuseError):
        run = open_run(path)
        return any(
            frame.processed and (run.camera_only or np.isfinite(frame.lifetime).any()) for frame in run
        )
    return False
