"""``flimfuse export``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared


def export(
    run: Annotated[Path, typer.Argument(help="The run's folder.")],
    out: Annotated[
        Path, typer.Option(help="Its ending picks the form: .ome.tif, .phasor.tif, .png, .mp4, .csv, .html.")
    ],
    frame: Annotated[
        int | None, typer.Option(help="Only this frame, from 0. Single pictures default to the last.")
    ] = None,
    results: Annotated[str | None, typer.Option(help="An earlier set of results, such as 0-live.")] = None,
    regions: Annotated[
        Path | None, typer.Option(help="A regions.json, or ImageJ's .roi or .zip, in place of those drawn.")
    ] = None,
    regions_at: Annotated[
        int | None, typer.Option(help="The position, from 0, that all the regions belong to.")
    ] = None,
    low_ns: Annotated[float | None, typer.Option(help="The colour bar's lower end.")] = None,
    high_ns: Annotated[float | None, typer.Option(help="The colour bar's upper end.")] = None,
    colours: Annotated[str, typer.Option(help="viridis, plasma, cividis or turbo.")] = "viridis",
    fps: Annotated[float, typer.Option(help="A movie's frames a second.")] = 10.0,
) -> None:
    """Write a run's results as an OME-TIFF, phasors, a picture, a movie, a table of regions or a report.

    Example: flimfuse export cells.ome.zarr --out cells.ome.tif
    """
    from flimfuse.export.forms import export_run

    with shared.progress_bar() as progress:
        export_run(
            run,
            out,
            frame=frame,
            results=results,
            regions=regions,
            regions_at=regions_at,
            low_ns=low_ns,
            high_ns=high_ns,
            colours=colours,
            fps=fps,
            progress=progress,
        )
    typer.echo(f"Wrote {out}")
