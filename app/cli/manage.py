"""``flimfuse runs``, ``copy``, ``tidy`` and ``pack``."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.runs import RunPath
from flimfuse.core.errors import FlimfuseError


def runs(
    folder: Annotated[Path, typer.Argument(help="A folder of runs.")] = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False,
) -> None:
    """List a folder's runs, with their date, length, size, state and marks.

    Example: flimfuse runs monday
    """
    from flimfuse.runs.manage_listing import list_runs
    from flimfuse.storage.run.space import duration_text, size_text

    found = list_runs(folder)
    if as_json or not found:
        typer.echo(json.dumps([*map(asdict, found)], default=str) if as_json else f"{folder} holds no runs.")
        return
    rows = [("Run", "Date", "Frames", "Length", "Size", "Results", "State", "Marks")] + [
        (
            run.path.absolute().name,
            f"{run.created.astimezone():%Y-%m-%d %H:%M}" if run.created else "",
            str(run.frames),
            duration_text(run.length_s),
            size_text(run.size_mb),
            ", ".join(run.results),
            run.state,
            "; ".join(" ".join(mark.split()) for mark in run.marks),
        )
        for run in found
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def copy(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="The run to write.")],
    first: Annotated[int, typer.Option(help="The first frame to copy, counted from 0.")] = 0,
    last: Annotated[int | None, typer.Option(help="The last frame to copy. Without it: to the end.")] = None,
    results: Annotated[str | None, typer.Option(help="An earlier set of results, such as 0-live.")] = None,
) -> None:
    """Copy a range of frames, with their raw data and results, into a new run.

    Example: flimfuse copy cells.ome.zarr --first 100 --last 199 --out response.ome.zarr
    """
    from flimfuse.runs.manage_copying import copy_frames

    with shared.progress_bar() as progress:
        copied = copy_frames(run, out, first, last, results=results, progress=progress)
    typer.echo(f"Wrote {out}: {len(copied)} frames, {sum(frame.processed for frame in copied)} with results.")


def tidy(
    run: RunPath,
    earlier: Annotated[bool, typer.Option("--earlier", help="Remove all results but the current.")] = False,
    results: Annotated[
        list[str] | None, typer.Option(help="Remove this set of results, such as 0-live. Repeatable.")
    ] = None,
) -> None:
    """Free space by removing results, which `flimfuse process` can make again. Raw data stays.

    Example: flimfuse tidy cells.ome.zarr --earlier
    """
    from flimfuse.runs.manage_removing import remove_results
    from flimfuse.storage.run.space import size_text

    with shared.progress_bar() as progress:
        freed_mb = remove_results(run, *results or (), earlier=earlier, progress=progress)
    typer.echo(f"Freed {size_text(freed_mb)}.")


def pack(
    run: RunPath,
    out: Annotated[Path | None, typer.Option(help="The file to write. Without it: RUN.zip.")] = None,
) -> None:
    """Pack a run into one ZIP file, which opens, views and exports as it is. The folder stays.

    Example: flimfuse pack cells.ome.zarr
    """
    from flimfuse.runs.manage_packing import pack_run

    out = out or Path(f"{run.expanduser().resolve()}.zip")
    with shared.progress_bar() as progress:
        verdict = pack_run(run, out, progress)
    if verdict.corrupt:
        raise FlimfuseError(
            f"Wrote {out}, but {verdict.corrupt} of its parts are corrupt. {verdict.problems[0]}"
        )
    typer.echo(f"Wrote {out}, and verified its {verdict.stored} frames.")
