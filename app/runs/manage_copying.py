"""Copying a range of frames into a run of their own. Files are copied as they are, and checked on the way."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.analysis.regions import REGIONS_FILE
from flimfuse.storage.disk import drafting, write_file
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.calibrations import write_calibrations
from flimfuse.storage.run.journal import JournalReader
from flimfuse.storage.run.places import SUMS
from flimfuse.storage.run.pyramids import add_pyramids
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import Dropped, Ended, Exposure, Frame, Record, Result
from flimfuse.storage.run.writer import RunWriter


def copy_frames(
    path: str | Path,
    out: str | Path,
    first: int = 0,
    last: int | None = None,
    *,
    results: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Write the frames from ``first`` to ``last``, both included, as a new run in which ``first`` is frame 0.

    It has their raw data, their current results or those named by ``results``, and the marks among them.
    """
    run, out = open_run(path, results), Path(out).expanduser()
    last = run[-1].record.index if last is None else last
    if not 0 <= first <= last:
        raise FlimfuseError(f"There are no frames from {first} to {last}. They are counted from 0.")
    frames = [frame.record for frame in run[run[first].record.index : run[last].record.index + 1]]
    info = run.info.model_dump(exclude={"kind", "format"})
    info["settings"] |= {"copied_from": {"run": str(run.path.absolute()), "first": first}}
    with drafting(out, outside=run.path) as draft:
        with RunWriter.create(draft, run.calibrations(0), **info) as writer:
            copier = _Copier(run, writer, frames)
            for done, frame in enumerate(frames):
                progress("Copying", done / len(frames))
                writer.commit(*copier.raw(frame), *copier.result(frame))
            writer.commit(*_between(run, frames), Ended())
        if (regions := run.path / REGIONS_FILE).exists():
            write_file(draft / REGIONS_FILE, regions.read_bytes())
        add_pyramids(draft, progress)
    return open_run(out)


class _Copier:
    """Copies a frame's files, and gives the records that commit them under their new numbers."""

    def __init__(self, run: Run, writer: RunWriter, frames: list[Frame]) -> None:
        self._run, self._out, self._first = run, writer.path, frames[0].index
        self._first_time_point = min(frame.step.get("t", 0) for frame in frames)
        self._exposures = {(name, e.index): e for name, taken in run.exposures.items() for e in taken}
        self._numbers: dict[str, Iterator[int]] = defaultdict(count)
        if kept := run.results:
            own = (
                [write_calibrations(self._out, run.calibrations(kept.calibration), [0])]
                if kept.calibration
                else []
            )
            name = f"0-{kept.recipe.label}"
            writer.commit(*own, kept.model_copy(update={"number": 0, "name": name, "calibration": len(own)}))

    def raw(self, frame: Frame) -> Iterator[Record]:
        shots = []
        for shot in frame.shots:
            renumbered = {
                name: tuple(next(self._numbers[name]) for _ in old) for name, old in shot.exposures.items()
            }
            shots.append(shot.changed(exposures=renumbered))
            for name, indices in shot.exposures.items():
                for old, new in zip(indices, renumbered[name], strict=True):
                    self._copy(self._run.raw_array(name), old, name, new)
                    record = self._exposures.get((name, old)) or Exposure(detector=name, index=old)
                    yield record.changed(index=new)
        step = {axis: i - self._first_time_point * (axis == "t") for axis, i in frame.step.items()}
        yield frame.changed(index=frame.index - self._first, shots=shots, step=step)

    def result(self, frame: Frame) -> Iterator[Record]:
        """A damaged one is left for ``process`` to make. Frames that it drew on may lie outside the copy."""
        results, result = self._run.results, self._run.outcome(frame, self._run.results)
        if not (results and isinstance(result, Result)):
            return
        names = (*results.outputs, SUMS) if result.sums else results.outputs
        arrays = {name: self._run.result_array(results, name) for name in names}
        if any(array.fault(frame.index) for array in arrays.values()):
            return
        for name, array in arrays.items():
            self._copy(array, frame.index, name, frame.index - self._first)
        yield result.changed(
            set=0,
            frame=frame.index - self._first,
            pooled=[number - self._first for number in result.pooled],
            key_frame=None if result.key_frame is None else result.key_frame - self._first,
        )

    def _copy(self, source: Array, old: int, name: str, new: int) -> None:
        target = Array(self._out / name / "0", source.chunk, source.dtype)
        target.path.mkdir(parents=True, exist_ok=True)
        write_file(target.file(new), *source.checked(old))


def _between(run: Run, frames: list[Frame]) -> Iterator[Record]:
    """The events and the losses from the first of these frames to the frame after the last."""
    after = run[frames[-1].index + 1 :][:1]
    start_s = frames[0].time_s if frames[0].index else -math.inf
    yield from (e for e in run.events if start_s <= e.time_s < (after[0].time_s if after else math.inf))
    passed = 0  # losses before any frame go with the first
    for record in JournalReader(run.path).read():
        if isinstance(record, Frame):
            passed = max(passed, record.index)
        elif isinstance(record, Dropped) and frames[0].index <= passed <= frames[-1].index:
            yield record.changed(exposures={})
