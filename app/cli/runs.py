"""``flimfuse process``, ``stitch`` and ``verify``."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.finishing import echo_quality, finish
from flimfuse.cli.flags import Flags

RunPath = Annotated[Path, typer.Argument(help="The run's folder.")]
_PROBLEMS_SHOWN = 20


def process(
    paths: Annotated[list[Path], typer.Argument(help="Runs, or folders of runs or of files.")],
    changes: Annotated[dict, Flags("recipe:Recipe")],
    described: Annotated[dict, Flags("options.files:SpadDescription", without=("lifetime_std",))],
    geometry: shared.Geometry,
    timing: shared.Timing,
    unset: Annotated[
        list[str] | None, typer.Option(help="An option to reset to its default. Repeatable.")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(help="An option of the reconstruction, as NAME=VALUE. Repeatable.")
    ] = None,
    rig: Annotated[Path | None, typer.Option(help="Use this rig's present calibrations and fit.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Work on this Dask cluster, which you must trust.")
    ] = None,
    intensity: Annotated[
        str | None,
        typer.Option(help="For a folder of files: the camera images' names, such as '*_cmos.tif'."),
    ] = None,
    spad: Annotated[
        str | None, typer.Option(help="The cubes' or lifetime maps' names, such as '*_spad.npy'.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for runs made from files or summed, or the run paired again."),
    ] = None,
    pair_offset: Annotated[
        int | None,
        typer.Option(help="Pair a run again, its first camera frame with this cube, counted from 0."),
    ] = None,
) -> None:
    """Finish unfinished runs as they were begun, or redo finished ones, by default with the best preset.

    Options that you leave out stay as they were. Raw data and earlier results are kept. It carries on past a
    bad run, and the same command resumes.

    Example: flimfuse process cells.ome.zarr more-runs --preset best
    """
    from flimfuse.core.errors import FlimfuseError
    from flimfuse.core.threads import reuse_memory
    from flimfuse.runs import batch, pairs

    options = {
        name.strip(): value.strip() for name, _, value in (text.partition("=") for text in option or ())
    }
    changes |= {name: value for name, value in (("options", options), ("unset", unset)) if value}
    if pair_offset is not None:
        from flimfuse.runs.pair_again import pair_again

        if len(paths) > 1 or not out:
            raise FlimfuseError("--pair-offset takes one run, and needs --out for the new one that it makes.")
        with shared.progress_bar() as progress:
            paths, out = [pair_again(paths[0], out, pair_offset, progress).path], None
    if spad and out:
        if changes.keys() & {"reconstruction", "options"}:
            raise FlimfuseError(
                "Folders of files are upsampled by SiSIFUS. Each other method has its own command."
            )
        upsampling = pairs.Upsampling(changes, described, geometry, timing, rig)
        tasks = batch.file_tasks(paths, (intensity, spad), out, upsampling)
    elif out and timing.keys() == {"sum_frames"} and not (intensity or described or geometry or rig):
        tasks = batch.sum_tasks(paths, out, timing, **changes)
    elif not (intensity or spad or out or described or geometry or timing):
        tasks = batch.run_tasks(paths, rig=rig, **changes)
    else:
        raise FlimfuseError(
            "A folder of files needs --intensity, --spad and --out, or without images the last two. "
            "Runs take no options for files, but --sum-frames with --out."
        )
    failed = 0
    reuse_memory()
    with shared.progress_bar() as progress:
        for name, done in batch.process_all(tasks, scheduler, progress):
            if not isinstance(done, FlimfuseError):
                print(
                    f"{done.path}: all {len(done)} frames have results ({done.result_sets[-1].name})",
                    flush=True,
                )
                echo_quality([frame.quality for frame in done])
            elif len(tasks) == 1:
                raise done
            else:
                failed += 1
                print(f"{name} failed: {done}", file=sys.stderr, flush=True)  # print keeps clear of the bar
    if failed:
        raise FlimfuseError(f"{failed} of {len(tasks)} failed, as listed above. The others are done.")


def stitch(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="The run of mosaics to write.")],
    changes: Annotated[
        dict, Flags("recipe:Recipe", without=("reconstruction", "maps", "pool_frames", "fit_every_frame"))
    ],
) -> None:
    """Join a run's tiles, and upsample each mosaic as one image. The same command resumes.

    Example: flimfuse stitch tiles.ome.zarr --out mosaic.ome.zarr
    """
    from flimfuse.plotting.beside import picture_path
    from flimfuse.runs.stitch import stitch_run
    from flimfuse.storage.disk import refuse_existing

    refuse_existing(picture_path(out.expanduser()))
    with shared.progress_bar() as progress:
        mosaics = stitch_run(
            run, out, progress=progress, exist_ok=True, **changes
        )  # it still lacks its picture
    finish(mosaics)
    for frame in mosaics.frames:
        for gap in frame.gaps:
            typer.echo(f"Mosaic {frame.index}: {gap}", err=True)


def verify(
    run: RunPath, as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False
) -> None:
    """Account for every frame and check every checksum. Exits with 1 if anything is corrupt.

    Example: flimfuse verify cells.ome.zarr --json
    """
    from flimfuse.runs.verify import verify_run

    with shared.progress_bar() as progress:
        verdict = verify_run(run, progress)
    report = asdict(verdict)
    if as_json:
        typer.echo(json.dumps(report))
    else:
        typer.echo(", ".join(f"{count} {name}" for name, count in report.items() if type(count) is int))
        for problem in verdict.problems[:_PROBLEMS_SHOWN]:
            typer.echo(problem)
        if len(verdict.problems) > _PROBLEMS_SHOWN:
            typer.echo(f"--json lists {len(verdict.problems) - _PROBLEMS_SHOWN} more.")
        if verdict.error:
            typer.echo(f"Recording ended early: {verdict.error}")
        if not verdict.finished:
            typer.echo("Recording is under way, or was killed. If it was, `flimfuse process` closes the run.")
    raise typer.Exit(1 if verdict.corrupt else 0)
