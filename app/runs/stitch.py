"""Joining a run's tiles into mosaics."""

from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.acquisition.jobs import Jobs
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations, FittedMap, Job
from flimfuse.core.progress import Progress, silent
from flimfuse.core.recipe import FILE_PRESET, Recipe
from flimfuse.processing.pipeline import check_recipe, own_samples
from flimfuse.processing.placed_maps import PlacedMaps
from flimfuse.registration.homography import aligned
from flimfuse.registration.layout import grid_shape, sample_positions
from flimfuse.registration.mosaic import blend, canvas_shape
from flimfuse.runs.importing import Import
from flimfuse.runs.raw import Raw
from flimfuse.runs.tiles import Mosaic, mosaics_of
from flimfuse.storage.disk import refuse_existing
from flimfuse.storage.run.reader import Run, open_run


def stitch_run(
    path: str | Path,
    out: str | Path,
    preset: str | None = None,
    progress: Progress = silent,
    *,
    exist_ok: bool = False,
    **changes: Any,
) -> Run:
    """Write a run with one mosaic for each time point, depth and position of a tiled run, or finish one.

    The pictures are joined and the samples placed first. The mosaic is then upsampled as one image, so
    all its tiles share one global prior, and no seam is left in the lifetime. ``changes`` are as for
    ``process_run``. A mosaic's ``record.gaps`` name its missing tiles. With ``exist_ok``, the finished
    mosaics of the same tiles are no error.
    """
    run = open_run(path)
    if run.results is None or run.info.stage is None:
        lacking = run.info.withheld or "The stage was not calibrated (`flimfuse calibrate move`)."
        raise FlimfuseError(f"The tiles of {path} cannot be placed. {lacking}")
    recipe = run.results.recipe.changed(**changes).changed(
        reconstruction="sisifus", preset=preset or FILE_PRESET, maps=(), pool_frames=False
    )
    check_recipe(recipe)
    source = {
        "stitched_from": str(run.path.resolve()),
        "frames": len(run),
        "fit": recipe.fit.model_dump(mode="json"),
    }
    wanted = Import(Path(out).expanduser(), recipe, source, simulated=run.info.simulated, resumable=True)
    mosaics, begun = mosaics_of(run), wanted.begun() or ()
    if not exist_ok and sum(frame.processed for frame in begun) == len(mosaics):
        refuse_existing(wanted.out)
    grid = run.results.registrations[0]
    shape = canvas_shape(grid_shape(grid), np.concatenate([mosaic.corners for mosaic in mosaics]))
    rows = grid.sensor_shape[0] * max(sum(len(tile.shots) for tile in one.tiles) for one in mosaics)
    frames = (_joined(run, mosaic, recipe, shape, rows) for mosaic in mosaics[len(begun) :])
    whole = aligned(shape, "square", shape).changed(pixel_um=grid.pixel_um)
    return wanted.run(frames, len(mosaics), whole, Calibrations(), progress)


def _joined(run: Run, mosaic: Mosaic, recipe: Recipe, shape: tuple[int, int], rows: int) -> Raw:
    """The blended picture, and the tiles' samples on it. Unknown samples make up the ``rows``."""
    results, parts, gaps = run.result_sets[-1], {}, list(mosaic.missing)
    for number, tile in enumerate(mosaic.tiles):
        try:
            job = Jobs(run, results).alone(tile)
            parts[number] = _no_samples(job) if tile.camera_only else own_samples(job, recipe)
        except FlimfuseError as error:
            gaps.append(f"Tile {tile.step[mosaic.axis]} (frame {tile.index}) is missing. {error}")
    if not parts:
        raise FlimfuseError(f"No tile of a mosaic can be used. {gaps[-1]}")
    pitch = np.array(results.registrations[0].factor, float)
    picture, placed = blend(
        [part.guide for part in parts.values()], mosaic.corners[list(parts)], shape, pitch
    )
    planes = [
        FittedMap(*part.maps["lifetime"], part.positions + at).to_planes()
        for part, at in zip(parts.values(), placed, strict=True)
    ]
    samples = np.resize(np.concatenate(planes), (rows, *planes[0].shape[1:]))
    samples[sum(map(len, planes)) :, :, :2] = np.nan
    first = mosaic.tiles[0]
    place = {"time_s": first.time_s, "step": mosaic.step, "stage_um": first.stage_um, "gaps": gaps}
    place |= {"channel": first.channel, "position": first.position if mosaic.axis == "g" else None}
    return Raw(picture[None], FittedMap.from_planes(samples), place)


def _no_samples(job: Job) -> PlacedMaps:
    """A camera-only channel's tile, whose samples are all unknown."""
    positions = sample_positions(job.registration)
    unknown = np.full(positions.shape[:2], np.nan, np.float32)
    return PlacedMaps(job.pairs[0].intensity, positions, {"lifetime": (unknown, unknown)}, [None])
