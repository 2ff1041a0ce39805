"""Reading a whole run back against its checksums."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_parallel
from flimfuse.core.progress import Progress, silent
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.metadata import damaged_nodes
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Result, ResultSet
from flimfuse.storage.run.result_sets import frames_beyond_the_journal


def find_damage(
    run: Run, progress: Progress = silent, skip: Sequence[ResultSet] = ()
) -> dict[str, list[str]]:
    """What is wrong, by the frame or other part of the run that it spoils.

    Every committed file is read, but for those of the results to ``skip``.
    """
    damage: dict[str, list[str]] = {}
    if lost := frames_beyond_the_journal(run):
        damage["journal"] = [f"{run.path / JOURNAL} is cut short: {lost} frames have results but no records."]
    for line in run.journal.damaged:
        damage[f"line {line}"] = [f"Line {line} of {run.path / JOURNAL} is damaged."]
    parts, checks = [*zip(*_checks(run, skip), strict=True)]
    faults = in_parallel(lambda check: check(), checks, partial(progress, "Verifying"))
    for part, fault in zip(parts, faults, strict=True):
        if fault:
            damage.setdefault(part, []).append(f"{part[0].upper()}{part[1:]}: {fault}")
    for path in damaged_nodes(run):
        damage[str(path)] = [f"{path} is damaged or missing. `flimfuse process` writes it again."]
    return damage


def _checks(run: Run, skip: Sequence[ResultSet]) -> Iterator[tuple[str, Callable[[], str | None]]]:
    """Each check, after the part of the run that it is about."""
    owners = {
        (detector, exposure.index): f"unpaired {detector} exposure {exposure.index}"
        for detector, exposures in run.exposures.items()
        for exposure in exposures
    } | {
        (detector, index): f"frame {frame.index}"
        for frame in run.frames
        for shot in frame.shots
        for detector, indices in shot.exposures.items()
        for index in indices
    }
    raw = {detector: run.raw_array(detector) for detector in run.info.streams}
    for (detector, index), owner in owners.items():
        yield owner, partial(raw[detector].fault, index)
    for results in run.result_sets:
        made = [result for frame in run.frames if isinstance(result := run.outcome(frame, results), Result)]
        for name in run.array_names(results) if made and results not in skip else ():
            array = run.result_array(results, name)
            if not array.path.exists():
                yield f"results {results.name}", partial(str, f"{array.path} is missing.")
                continue
            for result in made:
                if result.sums or name in results.outputs:
                    yield f"frame {result.frame}", partial(array.fault, result.frame)
    for number in {0} | {results.calibration for results in run.result_sets}:
        yield f"calibration {number}", partial(_calibration_fault, run, number)


def _calibration_fault(run: Run, number: int) -> str | None:
    try:
        run.calibrations(number)
    except FlimfuseError as error:
        return str(error)
    return None
