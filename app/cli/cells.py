"""``flimfuse cells``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared


def cells(
    run: Annotated[Path, typer.Argument(help="The run's folder.")],
    out: Annotated[Path, typer.Option(help="The table to write, a .csv. The figures go beside it.")],
    labels: Annotated[
        str | None,
        typer.Option(help="Label images from Cellpose, StarDist or napari: for the first frame, or for all."),
    ] = None,
    tracked: Annotated[
        bool, typer.Option("--tracked", help="The labels' numbers already stay with their cells.")
    ] = False,
    channel: Annotated[
        str | None,
        typer.Option(help="The channel to outline cells in. By default, the first with lifetimes."),
    ] = None,
    nuclei: Annotated[
        str | None, typer.Option(help="A channel of nuclei, around which the cells are grown.")
    ] = None,
    diameter: Annotated[
        float | None,
        typer.Option(help="A cell's or nucleus's width in pixels. By default, it is judged."),
    ] = None,
    membranes: Annotated[
        bool | None,
        typer.Option(help="Whether the cells show only their membranes. By default, it is judged."),
    ] = None,
    results: Annotated[str | None, typer.Option(help="An earlier set of results, such as 0-live.")] = None,
) -> None:
    """Find the cells, follow them through time, and measure each from its own photons.

    Example: flimfuse cells cells.ome.zarr --out cells.csv
    """
    from flimfuse.export.cells import trace_cells

    with shared.progress_bar() as progress:
        traced = trace_cells(
            run,
            out,
            labels=labels,
            tracked=tracked,
            channel=channel,
            nuclei=nuclei,
            diameter=diameter,
            membranes=membranes,
            results=results,
            progress=progress,
        )
    typer.echo(f"Cells: {traced.cells}" + (f", {traced.how}" if traced.how else ""))
    left_out = f" ({traced.waiting} more have no result or no outlines)" if traced.waiting else ""
    typer.echo(f"Frames: {traced.frames}{left_out}")
    typer.echo(f"Table: {traced.table}")
    typer.echo(f"Figures: {', '.join(map(str, traced.figures))}")
    typer.echo(f"Labels: {traced.labels}" if traced.labels else f"Labels: not stored. {traced.problem}")
