"""``flimfuse view``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.core.address import DEFAULT_ADDRESS


def view(
    run: Annotated[Path | None, typer.Argument(help="A stored or growing run.")] = None,
    connect: Annotated[
        str | None, typer.Option(help="Follow and control this daemon. With no run, the local one.")
    ] = None,
    keys: shared.Keys = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On loopback. 0 takes a free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    parent: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Show a run, or a daemon's live images and controls, in a web browser.

    Example: flimfuse view cells.ome.zarr
    """
    from flimfuse.viewer.server import serve
    from flimfuse.viewer.source import Source

    source = Source(run, connect or (None if run else DEFAULT_ADDRESS), keys)
    serve(source, port, typer.echo, browser=not no_browser, parent=parent)
