"""Accounting for every frame of a stored run."""

from dataclasses import dataclass
from pathlib import Path

from flimfuse.acquisition.framing import unfinished_records
from flimfuse.core.progress import Progress, silent
from flimfuse.storage.run.integrity import find_damage
from flimfuse.storage.run.reader import open_run
from flimfuse.storage.run.records import Dropped, Failure, Frame, Result
from flimfuse.storage.run.result_sets import unlisted_images


@dataclass(frozen=True)
class Verdict:
    """A run's frames, counted. ``corrupt`` counts frames and other parts that do not read back as written."""

    acquired: int
    stored: int
    dropped: int
    processed: int
    failed: int
    corrupt: int
    finished: bool
    error: str | None
    problems: tuple[str, ...]


def verify_run(path: str | Path, progress: Progress = silent) -> Verdict:
    """Account for every frame, and read every committed file against its checksum. Changes nothing.

    If recording is under way or was killed, the last frames count as they will after ``process_run``.
    """
    run = open_run(path)
    damage = find_damage(run, progress)
    pending = unfinished_records(run.path, run.journal.offset) if run.ended is None else []
    dropped = [*run.dropped, *(record for record in pending if isinstance(record, Dropped))]
    stored, lost = (
        len(run) + sum(isinstance(record, Frame) for record in pending),
        sum(drop.count for drop in dropped),
    )
    outcomes = [run.outcome(frame, run.results) for frame in run.frames]
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    return Verdict(
        acquired=stored + lost,
        stored=stored,
        dropped=lost,
        processed=sum(isinstance(outcome, Result) for outcome in outcomes),
        failed=len(failures),
        corrupt=len(damage),
        finished=run.ended is not None,
        error=run.ended.error if run.ended else None,
        problems=(
            *(problem for problems in damage.values() for problem in problems),
            *(f"{image} is of newer results than the journal lists." for image in unlisted_images(run)),
            *(f"Dropped {d.count} from trigger {d.trigger} of burst {d.burst}: {d.cause}" for d in dropped),
            *(f"Frame {frame.index} lacks a pair: {gap}" for frame in run.frames for gap in frame.gaps),
            *(f"Frame {failure.frame} failed: {failure.error}" for failure in failures),
        ),
    )
