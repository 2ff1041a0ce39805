"""The commands that work a daemon's microscope by hand."""

import json
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.control import client_at
from flimfuse.core.address import DEFAULT_ADDRESS
from flimfuse.core.errors import FlimfuseError


def _as_yaml(place: dict) -> str:
    values = {
        key: json.dumps(value, ensure_ascii=False) if key == "name" else f"{value:.3f}"
        for key, value in place.items()
    }
    return "{" + ", ".join(f"{key}: {value}" for key, value in values.items()) + "}"


def stage(
    x: Annotated[float | None, typer.Option(help="Move the stage here, in micrometres.")] = None,
    y: Annotated[float | None, typer.Option(help="The same along y.")] = None,
    z: Annotated[float | None, typer.Option(help="Focus here.")] = None,
    relative: Annotated[bool, typer.Option("--relative", help="Move by these amounts.")] = False,
    connect: shared.Connect = DEFAULT_ADDRESS,
    keys: shared.Keys = None,
) -> None:
    """Move the stage and the focus, and print where they are as a line for a plan's stage_positions.

    Example: flimfuse stage --z 0.5 --relative
    """
    place = client_at(connect, keys).move(x, y, z, relative=relative)
    typer.echo(_as_yaml(place.model_dump(exclude={"kind"}, exclude_none=True)))


def channel(
    name: Annotated[str | None, typer.Argument(help="The channel to switch to: NAME or GROUP/NAME.")] = None,
    connect: shared.Connect = DEFAULT_ADDRESS,
    keys: shared.Keys = None,
) -> None:
    """Switch channel, and list the rig's channels with a star at the present one.

    Example: flimfuse channel mCherry
    """
    client = client_at(connect, keys)
    now = client.controls() if name is None else client.set_channel(name)
    names = dict.fromkeys([*now.channels, *filter(None, [now.channel])])
    for each in names:
        star, note = "*" if each == now.channel else " ", " (camera only)" * (each in now.camera_only)
        typer.echo(f"{star} {each}{note}")
    if not names:
        typer.echo("The rig's configuration has no group of channels.")


def positions(
    mark: Annotated[str | None, typer.Option(help="Mark where the stage stands, under this name.")] = None,
    forget: Annotated[str | None, typer.Option(help="Forget the position of this name.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Forget them all first.")] = False,
    go: Annotated[str | None, typer.Option(help="Move to the position of this name.")] = None,
    connect: shared.Connect = DEFAULT_ADDRESS,
    keys: shared.Keys = None,
) -> None:
    """Mark positions for `acquire --marked`, and list them as a plan's stage_positions.

    Example: flimfuse positions --mark control
    """
    client = client_at(connect, keys)
    if clear:
        client.forget_position()
    if forget is not None:
        client.forget_position(forget)
    marked = (client.controls() if mark is None else client.mark_position(mark)).positions
    if go is not None:
        if not (place := next((each for each in marked if each.name == go), None)):
            raise FlimfuseError(f"No position is marked as {go!r}.")
        client.move(place.x, place.y, place.z)
    typer.echo("stage_positions:" if marked else "stage_positions: []")
    for each in marked:
        typer.echo(f"  - {_as_yaml(each.model_dump(exclude_none=True))}")
