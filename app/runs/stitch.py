"""Joining a run's tiles into mosaics."""

from pathlib import Path

import numpy as np

from flimfuse.acquisition.jobs import Jobs
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.pipeline import check_recipe, own_samples
from flimfuse.registration.homography import aligned
from flimfuse.registration.layout import grid_shape
from flimfuse.registration.mosaic import blend, canvas_shape
from flimfuse.runs.process import FILE_PRESET, process_run
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import Ended, Frame, Stream
from flimfuse.storage.run.writer import RunWriter, refuse_existing


def stitch_run(
    path: str | Path, out: str | Path, preset: str | None = None, progress: Progress = silent
) -> Run:
    """Write a run with one mosaic for each time point, depth and position of a tiled run.

    The pictures are joined and the samples placed first. The mosaic is then upsampled as one image, so
    all its tiles share one global prior, and no seam is left in the lifetime.
    """
    refuse_existing(Path(out))
    run = open_run(path)
    results, stage = run.results, run.info.stage
    if results is None or stage is None:
        lacking = run.info.withheld or "The stage was not calibrated (`flimfuse calibrate move`)."
        raise FlimfuseError(f"The tiles of {path} cannot be placed. {lacking}")
    recipe = results.recipe.changed(preset=preset or FILE_PRESET, maps=())
    check_recipe(recipe)
    grid = results.registrations[0]
    pitch, to_pitches = np.array(grid.factor, float), np.array(stage.pitches_per_um)
    mosaics = _mosaics(run)
    corners = [np.array([tile.stage_um[:2] for tile in tiles]) @ to_pitches.T * pitch for tiles in mosaics]
    corners = [part - part.min(axis=0) for part in corners]
    shape = canvas_shape(grid_shape(grid), np.concatenate(corners))
    rows = grid.sensor_shape[0] * max(sum(len(tile.shots) for tile in tiles) for tiles in mosaics)
    streams = {
        "camera": Stream(shape=shape, dtype="float32"),
        "samples": Stream(shape=(rows, grid.sensor_shape[1], 4), dtype="float32"),
    }
    info = {"simulated": run.info.simulated, "streams": streams, "settings": {"stitched_from": str(path)}}
    with RunWriter.create(out, Calibrations(), **info) as writer:
        whole = aligned(shape, "square", shape).changed(pixel_um=grid.pixel_um)
        writer.begin_results(recipe.changed(reconstruction="sisifus"), (whole,))
        for index, (tiles, planned) in enumerate(zip(mosaics, corners, strict=True)):
            progress("Joining tiles", index / len(mosaics))
            parts = [own_samples(Jobs(run, results).alone(tile), recipe) for tile in tiles]
            mosaic, placed = blend([part.guide for part in parts], planned, shape, pitch)
            samples = np.concatenate(
                [
                    np.dstack([*part.maps["lifetime"], part.positions + at])
                    for part, at in zip(parts, placed, strict=True)
                ]
            )
            spare = np.dstack([np.full_like(samples[..., :2], np.nan), samples[..., 2:]])  # for lost tiles
            samples = np.concatenate([samples, *[spare] * (rows // len(samples))])[:rows]
            step = {axis: i for axis, i in tiles[0].step.items() if axis != "g"}
            raw = {"camera": mosaic, "samples": samples.astype(np.float32)}
            writer.add_frame(
                {name: [data] for name, data in raw.items()},
                time_s=tiles[0].time_s,
                step=step,
                stage_um=tiles[0].stage_um,
            )
        writer.commit(Ended())
    return process_run(out, recipe.preset, progress=progress)


def _mosaics(run: Run) -> list[list[Frame]]:
    """The tiles of each mosaic: those of a grid or, without one, the positions."""
    tiled = "g" if any("g" in frame.step for frame in run.frames) else "p"
    mosaics: dict[tuple, list[Frame]] = {}
    for frame in run.frames:
        if tiled in frame.step and frame.stage_um[0] is not None:
            mosaics.setdefault(tuple(item for item in frame.step.items() if item[0] != tiled), []).append(
                frame
            )
    if not mosaics:
        raise FlimfuseError(f"{run.path} has no tiles. Acquire it with a sequence that has a grid_plan.")
    return list(mosaics.values())
