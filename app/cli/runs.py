"""``flimfuse process``, ``stitch`` and ``verify``."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared

RunPath = Annotated[Path, typer.Argument(help="The run's folder.")]
_PROBLEMS_SHOWN = 20


def process(
    run: RunPath,
    preset: shared.Preset = None,
    method: shared.Method = None,
    maps: shared.Maps = None,
    seed: shared.Seed = None,
    rig: Annotated[Path | None, typer.Option(help="Use this rig's present calibrations.")] = None,
) -> None:
    """Finish an unfinished run as it was begun, or redo a finished one, by default with the best preset.

    Raw data and earlier results are kept.

    Example: flimfuse process cells.ome.zarr --preset best
    """
    from flimfuse.runs import process_run

    with shared.progress_bar() as progress:
        done = process_run(
            run, preset, method=method, maps=tuple(maps or ()), seed=seed, rig=rig, progress=progress
        )
    typer.echo(f"{run}: all {len(done)} frames have results ({done.result_sets[-1].name})")
    if len(done):
        shared.echo_quality(done[-1].quality)


def stitch(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="The run of mosaics to write.")],
    preset: shared.Preset = None,
) -> None:
    """Join a run's tiles, and upsample each mosaic as one image.

    Example: flimfuse stitch tiles.ome.zarr --out mosaic.ome.zarr
    """
    from flimfuse.stitching import stitch_run
    from flimfuse.storage.picture import picture_path, save_picture
    from flimfuse.storage.writer import refuse_existing

    refuse_existing(picture_path(out))
    with shared.progress_bar() as progress:
        mosaics = stitch_run(run, out, preset, progress)
    pixel_um = mosaics.result_sets[-1].registrations[0].pixel_um
    save_picture(picture_path(out), mosaics[0].intensity, mosaics[0].lifetime, out.name, pixel_um)
    typer.echo(f"Wrote {out} ({len(mosaics)} mosaics) and {picture_path(out)}")


def verify(
    run: RunPath, as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False
) -> None:
    """Account for every frame and check every checksum. Exits with 1 if anything is corrupt.

    Example: flimfuse verify cells.ome.zarr --json
    """
    from flimfuse.runs import verify_run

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
