"""Which results a stored run is to get: its recipe with a user's changes, checked against its raw data."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from flimfuse.acquisition.readiness import Readiness, assess
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Circumstances, Registration
from flimfuse.core.job import Calibrations
from flimfuse.core.recipe import FILE_PRESET, Recipe
from flimfuse.core.settings import RigSettings
from flimfuse.processing.pipeline import check_recipe, fit_cube
from flimfuse.storage.readers import read_method_files
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Stream
from flimfuse.storage.run.writer import RunWriter

_NOT_FROM_THE_RIG = ("preset", "reconstruction", "options", "files")
"""A rig file chooses these for keeping up with its stream, which is no concern in reprocessing."""


def begin_wanted(writer: RunWriter, run: Run, rig: RigSettings | None, changes: dict[str, Any]) -> None:
    """Begin a new set of results, unless the current one is made in just the way that is wanted."""
    results = run.results
    recipe = _wanted_recipe(run, rig, changes)
    shots = (len(shot.exposures.get("camera", ())) for frame in run.frames for shot in frame.shots)
    images = checked_images(recipe, run.info.streams, max(shots, default=None))
    named = {
        name: path
        for name, path in recipe.files.items()
        if name in changes or name in changes.get("files", ())
    }
    if rig and run.info.circumstances:
        ready = _ready(rig, run.info.circumstances)
        grids, known = ready.registrations, ready.calibrations
    elif rig:
        raise FlimfuseError(
            f"{run.path} was not recorded by a daemon. Run `flimfuse upsample --rig` on its files."
        )
    elif results is None:
        raise FlimfuseError(
            f"{run.path} holds raw data only. {run.info.withheld} Then give the rig file (--rig)."
        )
    elif recipe == results.recipe and not named:
        return
    else:
        grids, known = results.registrations, run.calibrations(results.calibration)
    number, same = results.calibration if results else 0, False
    before = run.calibrations(number).files if recipe.files else {}
    kept = {name: array for name, array in before.items() if name in recipe.files}
    known = replace(known, files=kept | read_method_files(named))
    with suppress(FlimfuseError):  # a rig's calibrations can stand in for damaged ones
        same = _same(known, run.calibrations(number))
    if not (results and same and (recipe, grids) == (results.recipe, results.registrations)):
        _try_the_fit(run, recipe, known)
        writer.begin_results(recipe, grids, None if same else known, images)


def checked_images(recipe: Recipe, streams: Mapping[str, Stream], exposures: int | None) -> tuple[str, ...]:
    """Refuse a recipe that such raw data cannot serve. Return its images, if they have no lifetime."""
    camera_only = streams.keys() == {"camera"}
    check_recipe(recipe, exposures, planes=camera_only)
    if camera_only and (recipe.maps or recipe.fit != Recipe().fit):
        raise FlimfuseError(
            "A run from a camera alone holds no photon counts, so it has no lifetimes to fit."
        )
    if recipe.maps and "spad" not in streams:
        raise FlimfuseError("Maps other than the lifetime need a cube of photon counts.")
    return recipe.options.images if camera_only else ()


def rig_calibrations(rig: RigSettings, now: Circumstances) -> tuple[Registration, Calibrations]:
    """A rig's present calibrations, provided that they hold in these circumstances."""
    ready = _ready(rig, now)
    return ready.registrations[0], ready.calibrations


def _ready(rig: RigSettings, now: Circumstances) -> Readiness:
    ready = assess(rig, now)
    if ready.withheld:
        raise FlimfuseError(ready.withheld)
    return ready


def _wanted_recipe(run: Run, rig: RigSettings | None, changes: dict[str, Any]) -> Recipe:
    """The run's own, overruled by what the rig file sets, and then by the ``changes``."""
    results = run.results
    begun = (
        results.recipe if results else Recipe.checked(run.info.settings.get("processing", {}), str(run.path))
    )
    from_rig = rig.processing.given() if rig else {}
    recipe = begun.changed(**{name: from_rig[name] for name in from_rig if name not in _NOT_FROM_THE_RIG})
    if not results or (not changes and not run.unfinished()):
        recipe = recipe.changed(preset=FILE_PRESET)
    recipe = recipe.changed(**changes)
    if recipe.reconstruction == "sri-net" or run.camera_only:  # these have no use for a preset
        recipe = recipe.changed(preset=begun.preset)
    grids = {(one.reconstruction, getattr(one.options, "factor", None)) for one in (begun, recipe)}
    if len(run.info.streams) == 1 and len(grids) > 1:
        raise FlimfuseError(
            f"{run.path} is from one detector alone, on the grid of {begun.reconstruction}. "
            "For another method or factor, make a new run from the files."
        )
    return begun if recipe == begun.changed() and "pool_frames" not in changes else recipe


def _try_the_fit(run: Run, recipe: Recipe, calibrations: Calibrations) -> None:
    """A fit that refuses photons which the last one took must not displace that one's results."""
    if run.results and "spad" in run.info.streams and recipe.fit != run.results.recipe.fit:
        for frame in (frame for frame in run if frame.processed):
            try:
                cube = frame.cubes[0]
            except FlimfuseError:
                continue  # damage fails its own frame
            fit_cube(cube, calibrations.of_channel(frame.record.registration), recipe)
            return


def _same(one: Calibrations, other: Calibrations) -> bool:
    first, second = (
        {(group, name): array for group, arrays in part.to_arrays().items() for name, array in arrays.items()}
        for part in (one, other)
    )
    return first.keys() == second.keys() and all(
        np.array_equal(first[key], second[key], equal_nan=True) for key in first
    )
