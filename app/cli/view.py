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
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="On loopback. By default the one after the daemon's, or a free one."
        ),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    parent: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Show a run, or a daemon's live images and controls, in a web browser.

    Example: flimfuse view cells.ome.zarr
    """
    from flimfuse.viewer.driving import Driver
    from flimfuse.viewer.server import serve
    from flimfuse.viewer.source import Source

    address = connect or (None if run else DEFAULT_ADDRESS)
    source = Source(run, Driver(address, keys) if address else None)
    serve(source, port, typer.echo, browser=not no_browser, parent=parent)
