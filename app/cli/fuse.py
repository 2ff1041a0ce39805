"""``flimfuse fuse``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared


def fuse(
    top: Annotated[
        str, typer.Argument(help="One view: an image or a stack. FILE:NAME picks one of several.")
    ],
    bottom: Annotated[str, typer.Argument(help="The view that is lit from the opposite side.")],
    out: Annotated[Path, typer.Option(help="The run to write. Its picture goes beside it.")],
    lit_from: Annotated[
        str, typer.Option(help="Where the first view's light enters: top, bottom, left, right or auto.")
    ] = "auto",
    feather_px: Annotated[
        int | None, typer.Option(help="Width of the seam. By default a 64th of the field, and at least 4.")
    ] = None,
    smoothness: Annotated[float, typer.Option(help="Above 1 for a flatter boundary.")] = 1.0,
    pixel_um: Annotated[float | None, typer.Option(min=1e-6, help="A pixel's width on the sample.")] = None,
) -> None:
    """Join two registered light-sheet views that are lit from opposite sides (BigFUSE).

    TIFF, Zarr and NPY volumes stream from disk, and need not fit in memory.

    Example: flimfuse fuse top.tif bottom.tif --out fused.ome.zarr
    """
    from flimfuse.core.options.bigfuse import FuseOptions
    from flimfuse.plotting.figures import picture_path, refuse_existing_run
    from flimfuse.runs.fuse_files import fuse_files, save_middle_slice

    out = out.expanduser()
    refuse_existing_run(out)
    options = FuseOptions().changed(lit_from=lit_from, feather_px=feather_px, smoothness=smoothness)
    with shared.progress_bar() as progress:
        seam = fuse_files(top, bottom, out, options, pixel_um, progress)
    save_middle_slice(picture_path(out), out, pixel_um)
    size = " x ".join(map(str, (len(seam.surface), *seam.shape)))
    typer.echo(f"Wrote {out} ({size} pixels) and {picture_path(out)}")
    typer.echo(f"{top} is taken to be lit from the {seam.lit_from}.")
