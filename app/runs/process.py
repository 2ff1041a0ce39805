"""Making, finishing or redoing a stored run's results."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flimfuse.acquisition.framing import unfinished_records
from flimfuse.acquisition.readiness import assess
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import Recipe, RigSettings, load_settings
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import ResultSet
from flimfuse.storage.run.writer import RunWriter

if TYPE_CHECKING:
    from flimfuse.processing.runtime.executors import Engine

FILE_PRESET = "best"


def process_run(
    path: str | Path,
    preset: str | None = None,
    *,
    method: str | None = None,
    maps: tuple[str, ...] | None = None,
    seed: int | None = None,
    reconstruction: str | None = None,
    options: dict[str, Any] | None = None,
    rig: str | Path | None = None,
    engine: "Engine | None" = None,
    progress: Progress = silent,
) -> Run:
    """Give every stored frame a result, and return the run. Raw data and earlier results are kept.

    With no options, an unfinished run is finished as it was begun, and a finished one redone with ``best``.
    ``reconstruction`` and its ``options`` are as in the rig file. Those not given stay as they were.
    ``rig`` names a rig file whose calibrations replace those that the run was recorded with.
    ``engine`` is where the work is done: this process, or ``processing.engines.cluster(address)``.
    Raises FlimfuseError, after doing the others, if any frame fails.
    """
    from flimfuse.processing.runtime.executors import Engine
    from flimfuse.runs.frames import process_frames
    from flimfuse.storage.run.pyramids import add_pyramids

    with RunWriter(path) as writer:
        if missing := unfinished_records(writer.path):
            writer.commit(*missing)
        run = open_run(path)
        results = run.results
        recipe = _changed_recipe(run, preset, method, maps, seed, reconstruction, options)
        images = _checked_images(run, recipe)
        if rig:
            registration, calibrations = rig_calibrations(load_settings(rig), run)
            calibrations = replace(
                calibrations, files=run.calibrations(results.calibration if results else 0).files
            )
            if not (results and _made_with(run, results, recipe, registration, calibrations)):
                writer.begin_results(recipe, (registration,), calibrations)
        elif results is None:
            raise FlimfuseError(
                f"{path} holds raw data only. {run.info.withheld} Then give the rig file (--rig)."
            )
        elif recipe != results.recipe:
            writer.begin_results(recipe, results.registrations, images=images)
        tried, failures = process_frames(writer, run, engine or Engine(), progress)
    add_pyramids(path, progress)
    if failures:
        raise FlimfuseError(
            f"{len(failures)} of {tried} frames failed. Frame {failures[0].frame}: {failures[0].error}"
        )
    return open_run(path)


def _changed_recipe(
    run: Run,
    preset: str | None,
    method: str | None,
    maps: tuple[str, ...] | None,
    seed: int | None,
    reconstruction: str | None,
    options: dict[str, Any] | None,
) -> Recipe:
    results = run.results
    begun = (
        results.recipe if results else Recipe.checked(run.info.settings.get("processing", {}), str(run.path))
    )
    if run.camera_only and (method or maps):
        raise FlimfuseError(f"{run.path} holds no photon counts, so it has no lifetimes to fit.")
    unfinished = not all(frame.processed for frame in run)
    if results and (unfinished or method or maps or seed is not None or options or reconstruction):
        preset = preset or begun.preset
    if (reconstruction or begun.reconstruction) == "sri-net" or run.camera_only:
        preset = begun.preset
    return begun.changed(
        reconstruction=reconstruction,
        preset=preset or FILE_PRESET,
        method=method,
        maps=maps or None,
        seed=seed,
        options=options,
    )


def _checked_images(run: Run, recipe: Recipe) -> tuple[str, ...]:
    """Refuse a recipe that the run's raw data cannot serve. Return its images, if they have no lifetime."""
    from flimfuse.processing.method import method_of
    from flimfuse.processing.pipeline import check_recipe

    alone = run.camera_only or "camera" not in run.info.streams
    begun = run.results.recipe if alone and run.results else recipe
    if recipe.reconstruction != begun.reconstruction or dict(recipe.options).get("factor") != dict(
        begun.options
    ).get("factor"):
        raise FlimfuseError(
            f"{run.path} is from one detector alone, on the grid of {begun.reconstruction}. "
            "For another method or factor, make a new run from the files."
        )
    shots = (len(shot.exposures.get("camera", ())) for frame in run.frames for shot in frame.shots)
    check_recipe(recipe, max(shots, default=None))
    return method_of(recipe)[1].images if run.camera_only else ()


def _made_with(
    run: Run, results: ResultSet, recipe: Recipe, registration: Registration, calibrations: Calibrations
) -> bool:
    """Whether a set of results was begun with exactly these, so that it can be carried on."""
    then, now = (
        {(group, name): array for group, arrays in part.to_arrays().items() for name, array in arrays.items()}
        for part in (run.calibrations(results.calibration), calibrations)
    )
    same = then.keys() == now.keys() and all(np.array_equal(then[key], now[key]) for key in now)
    return same and (results.recipe, results.registrations) == (recipe, (registration,))


def rig_calibrations(settings: RigSettings, run: Run) -> tuple[Registration, Calibrations]:
    """A rig's present calibrations, provided that they hold for what the run recorded."""
    if run.info.circumstances is None:
        raise FlimfuseError(
            f"{run.path} was not recorded by a daemon. Run `flimfuse upsample --rig` on its files."
        )
    ready = assess(settings, run.info.circumstances)
    if ready.withheld or not ready.registration:
        raise FlimfuseError(ready.withheld)
    return ready.registration, ready.calibrations
