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
    position: Annotated[
        str | None, typer.Option(help="Only this position: its name, or number from 0.")
    ] = None,
    channel: Annotated[
        str | None, typer.Option(help="Only this channel: its name, or number from 0.")
    ] = None,
    z: Annotated[int | None, typer.Option(help="Only this plane of a stack, from 0.")] = None,
    map_name: Annotated[
        str | None, typer.Option("--map", help="The map to show, such as fret_efficiency or intensity.")
    ] = None,
    results: Annotated[str | None, typer.Option(help="An earlier set of results, such as 0-live.")] = None,
    regions: Annotated[
        Path | None, typer.Option(help="A regions.json, or ImageJ's .roi or .zip, in place of those drawn.")
    ] = None,
    regions_at: Annotated[
        str | None, typer.Option(help="The position, by name or number, that all the regions belong to.")
    ] = None,
    outline: Annotated[bool, typer.Option(help="Draw the regions on pictures and movies.")] = True,
    low: Annotated[float | None, typer.Option(help="The colour bar's lower end, in the map's unit.")] = None,
    high: Annotated[float | None, typer.Option(help="The colour bar's upper end.")] = None,
    low_ns: Annotated[float | None, typer.Option(help="As --low, for a lifetime.")] = None,
    high_ns: Annotated[float | None, typer.Option(help="As --high, for a lifetime.")] = None,
    shading: Annotated[bool, typer.Option(help="Show the intensity as the colours' brightness.")] = True,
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
            position=position,
            channel=channel,
            z=z,
            map=map_name,
            results=results,
            regions=regions,
            regions_at=regions_at,
            outline=outline,
            low=low,
            high=high,
            shading=shading,
            low_ns=low_ns,
            high_ns=high_ns,
            colours=colours,
            fps=fps,
            progress=progress,
        )
    typer.echo(f"Wrote {out}")
