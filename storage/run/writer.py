"""The writer of a run's results. A sound file is never replaced, even if its record is lost."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.storage.run import metadata, result_sets
from flimfuse.storage.run.calibrations import write_calibrations
from flimfuse.storage.run.chunks import Chunk
from flimfuse.storage.run.places import SUMS
from flimfuse.storage.run.raw_writer import RawWriter, software_versions
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import (
    FORMAT_VERSION,
    Frame,
    Result,
    ResultSet,
)
from flimfuse.storage.run.rounding import as_stored

_FILES_AT_ONCE = 4  # on threads of their own, so that raw data never waits behind them


class RunWriter(RawWriter):
    """Writes raw data and results, under the run's lock."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self._results = ThreadPoolExecutor(_FILES_AT_ONCE, "results")
        self._to_mend: set[int] = set()
        self._latest: dict[str, tuple[np.ndarray, Chunk]] = {}  # an anchor's images come several times

    def begin_results(
        self,
        recipe: Recipe,
        registrations: tuple[Registration, ...],
        calibrations: Calibrations | None = None,
        images: tuple[str, ...] = (),
    ) -> ResultSet:
        """Start a new set of results, keeping the current one under ``earlier/``."""
        in_use = [0, *(results.calibration for results in self.result_sets)]
        with self._writing():
            added = [write_calibrations(self.path, calibrations, in_use)] if calibrations else []
            result_sets.move_unlisted_set(self.folder)
            number = self.folder.places.next_number
            results = ResultSet(
                number=number,
                name=f"{number}-{recipe.label}",
                recipe=recipe,
                registrations=registrations,
                calibration=added[0].number if added else in_use[-1],
                software=software_versions(),
                images=images,
                caveat=recipe.traits.caveat,
                format=FORMAT_VERSION,
            )
            self.commit(*added, results)
            result_sets.move_earlier_sets(self.folder)
            metadata.write_nodes(metadata.all_nodes(self.folder))
        self._open, self._to_mend, self._latest = {}, set(), {}
        return results

    def unfinished(self) -> list[Frame]:
        """The frames whose result in the last set is absent, failed or damaged.

        If that set cannot be added to, another is begun in the same way, and all frames are unfinished.
        """
        run, last = Run(self.path), self.result_sets[-1]
        left = run.unfinished()
        self._to_mend = {frame.index for frame in left}
        if left and (result_sets.frames_beyond_the_journal(run) or not result_sets.can_add_results(run)):
            self.begin_results(last.recipe, last.registrations, images=last.images)
            return run.frames
        return left

    def commit_result(
        self, frame: int, outcome: Outcome, key_frame: int | None = None, pooled: Sequence[int] = ()
    ) -> None:
        """Put a frame's result on disk, and then its record. Several frames can be under way at once."""
        results = self.result_sets[-1]
        if results.outputs[0] not in self._open and not result_sets.can_add_results(self.folder):
            raise FlimfuseError(f"No results can be added to {results.name} of {self.path}.")
        again = {n: made for n, (image, made) in [*self._latest.items()] if outcome.images.get(n) is image}
        fresh = as_stored(outcome, results, self.folder, leave_out=again)
        shape, arrays = fresh[SUMS].shape if SUMS in fresh else None, fresh | again
        if frame in self._to_mend:
            arrays = {n: a for n, a in arrays.items() if self.folder.result_array(results, n).fault(frame)}
        writes = {n: self._results.submit(self._write, results, n, frame, a) for n, a in arrays.items()}
        for name, write in writes.items():
            chunk, image = write.result(), outcome.images.get(name)
            if image is not None and not image.flags.writeable:
                self._latest[name] = image, chunk
        self.commit(
            Result(
                set=results.number,
                frame=frame,
                quality={name: value for name, value in outcome.quality.items() if math.isfinite(value)},
                pooled=tuple(pooled),
                key_frame=key_frame,
                sums=shape,
                sums_rows=0 if outcome.sums is None else len(outcome.sums),
            )
        )

    def discard(self, frame: Frame) -> None:
        """Delete a preview frame's files."""
        folder, exposures = self.folder, [item for shot in frame.shots for item in shot.exposures.items()]
        files = [folder.raw_array(name).file(index) for name, indices in exposures for index in indices]
        for results in self.result_sets:
            files += [folder.result_array(results, n).file(frame.index) for n in folder.array_names(results)]
        for file in files:
            with suppress(OSError):  # Windows refuses while the viewer reads it
                file.unlink()

    def close(self) -> None:
        self._results.shutdown()
        self._latest.clear()
        super().close()
