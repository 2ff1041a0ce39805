"""A new run whose frames are sums of a stored run's, for a specimen that is too dim frame by frame."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.core.recipe import FILE_PRESET
from flimfuse.processing.runtime.executors import Engine
from flimfuse.runs.importing import Import
from flimfuse.runs.raw import Raw
from flimfuse.runs.timeline import sum_groups, summed
from flimfuse.storage.run.reader import Run, open_run

_PLACE = {"time_s", "step", "channel", "position", "stage_um", "pauses"}


def sum_run(
    path: Path,
    out: Path,
    size: int,
    engine: Engine | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> Run:
    """Add up ``size`` frames in a row at each position, depth and channel. ``changes`` are the recipe's."""
    run = open_run(path)
    results, shots = run.results, [shot for frame in run.frames for shot in frame.shots]
    one_pair_each = [len(s.exposures.get(name, ())) for s in shots for name in ("camera", "spad")] == [
        1,
        1,
    ] * len(run)
    if not (results and shots and one_pair_each and len(results.registrations) == 1):
        raise FlimfuseError(
            f"Summing takes one picture and one cube a frame, and one registration. {path} lacks that."
        )
    places = [frame.model_dump(include=_PLACE) for frame in run.frames]
    groups = sum_groups(places, size)

    def frames() -> Iterator[Raw]:
        for shot, place in zip(shots, places, strict=True):
            yield Raw(run.exposure("camera", shot.exposures["camera"][0])[None], run.cube(shot), place)

    recipe = results.recipe.changed(preset=FILE_PRESET).changed(**changes)
    sources = {"summed": str(run.path.resolve()), "frames": len(run), "sum_frames": size}
    interval_s = run.info.interval_s and run.info.interval_s * size
    wanted = Import(out, recipe, sources, interval_s, run.info.simulated)
    rest = islice(summed(frames(), groups), len(wanted.begun() or ()), None)
    known = run.calibrations(results.calibration)
    return wanted.run(rest, len(groups), results.registrations[0], known, progress, engine)
