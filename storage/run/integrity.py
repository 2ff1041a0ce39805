"""Reading a whole run back against its checksums."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Result


def find_damage(run: Run, progress: Progress = silent) -> dict[str, list[str]]:
    """What is wrong, by the frame or other part of the run that it spoils. Every committed file is read."""
    owners = {
        (detector, index): f"frame {frame.index}"
        for frame in run.frames
        for shot in frame.shots
        for detector, indices in shot.exposures.items()
        for index in indices
    }
    exposures = {(detector, e.index) for detector, records in run.exposures.items() for e in records} | set(
        owners
    )
    reads: list[tuple[str, Callable[[], object]]] = [
        (owners.get(key, f"unpaired {key[0]} exposure {key[1]}"), partial(run.exposure, *key))
        for key in sorted(exposures)
    ]
    for results in run.result_sets:
        reads += [
            (f"frame {frame.index}", partial(run.image, results, name, frame.index))
            for frame in run.frames
            if isinstance(run.outcome(frame, results), Result)
            for name in results.outputs
        ]
    for number in {0} | {results.calibration for results in run.result_sets}:
        reads.append(("calibration", partial(run.calibrations, number)))

    damage = {
        f"journal line {n + 1}": ["A line of the journal is damaged."] for n in range(run.journal.damaged)
    }
    with ThreadPoolExecutor(2) as pool:
        for start in range(0, len(reads), 32):
            batch = reads[start : start + 32]
            for (owner, _), problem in zip(
                batch, pool.map(_problem, [read for _, read in batch]), strict=True
            ):
                if problem:
                    damage.setdefault(owner, []).append(problem)
            progress("Verifying", (start + len(batch)) / len(reads))
    return damage


def _problem(read: Callable[[], object]) -> str | None:
    try:
        read()
    except FlimfuseError as error:
        return str(error)
    return None
