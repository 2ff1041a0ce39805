"""``flimfuse calibrate`` on a rig: every step in turn, or one of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.calibrate import calibrate
from flimfuse.core.errors import FlimfuseError

if TYPE_CHECKING:
    from flimfuse.rig.guide import Guide

Pairs = Annotated[int, typer.Option(min=3, max=500, help="Exposures to add up.")]
Dye = Annotated[float | None, typer.Option(min=0.01, help="The dye's known lifetime.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not wait for samples to be changed.")]
InChannel = Annotated[
    str | None, typer.Option("--channel", help="Switch to this channel first: NAME or GROUP/NAME.")
]
_RIG = Path("rig.toml")


@contextmanager
def _guide(config: Path, pairs: int, yes: bool, channel: str | None = None) -> Iterator["Guide"]:
    from flimfuse.core.settings import load_settings
    from flimfuse.rig.guide import Guide
    from flimfuse.rig.measurements import Bench
    from flimfuse.rig.wiring import open_rig

    def ask(request: str) -> None:
        if not yes:
            typer.confirm(f"{request} Ready?", default=True, abort=True)

    shared.unwind_on_signals()
    with open_rig(load_settings(config)) as rig:
        guide = Guide(Bench(rig, ask), pairs, typer.echo)
        if channel:
            guide.switch(channel)
        yield guide


@calibrate.callback(invoke_without_command=True)
def every_step(
    context: typer.Context,
    config: shared.RigFile = _RIG,
    lifetime_ns: Dye = None,
    pairs: Pairs = 30,
    channel: InChannel = None,
    yes: Yes = False,
) -> None:
    """Calibrate a rig: latency, dark, timing, a check of the dye, registration and moves. Or name one step.

    Timing, check and registration are repeated for each channel in the rig file, unless one is named.

    Example: flimfuse calibrate --config rig.toml --lifetime-ns 2.5
    """
    if context.invoked_subcommand:
        if (config, lifetime_ns, pairs, channel, yes) != (_RIG, None, 30, None, False):
            raise FlimfuseError(
                f"Put the options after the step: flimfuse calibrate {context.invoked_subcommand} ..."
            )
        return
    with _guide(config, pairs, yes) as guide:
        guide.every_step(lifetime_ns, channel)


@calibrate.command()
def latency(config: shared.RigFile = _RIG, yes: Yes = False) -> None:
    """Measure how late each detector reports, by blinking the shutter on a uniform dye.

    Example: flimfuse calibrate latency
    """
    with _guide(config, 5, yes) as guide:
        guide.latency()


@calibrate.command()
def dark(config: shared.RigFile = _RIG, pairs: Pairs = 30, yes: Yes = False) -> None:
    """Show both detectors in the dark, and look for a light leak.

    Example: flimfuse calibrate dark
    """
    with _guide(config, pairs, yes) as guide:
        guide.dark()


@calibrate.command()
def timing(
    config: shared.RigFile = _RIG,
    lifetime_ns: Dye = None,
    dye: Annotated[str | None, typer.Option(help="A saved cube of the dye, in place of a live one.")] = None,
    dark: Annotated[str | None, typer.Option(help="A saved dark cube to go with --dye.")] = None,
    pairs: Pairs = 30,
    channel: InChannel = None,
    yes: Yes = False,
) -> None:
    """Calibrate the SPAD array's timing and the camera's gain on darkness and a uniform dye.

    Example: flimfuse calibrate timing --lifetime-ns 2.5
    """
    if dark and not dye:
        raise FlimfuseError("--dark goes with --dye.")
    with _guide(config, pairs, yes, channel) as guide:
        if dye:
            guide.timing_from(guide.read_cube(dye), guide.read_cube(dark) if dark else None, lifetime_ns)
        else:
            guide.timing(lifetime_ns)


@calibrate.command()
def check(
    config: shared.RigFile = _RIG,
    lifetime_ns: Dye = None,
    pairs: Pairs = 30,
    channel: InChannel = None,
    yes: Yes = False,
) -> None:
    """Measure a reference dye with the present calibration.

    Example: flimfuse calibrate check --lifetime-ns 2.5
    """
    with _guide(config, pairs, yes, channel) as guide:
        guide.check(lifetime_ns)


@calibrate.command()
def registration(
    config: shared.RigFile = _RIG,
    points: Annotated[
        Path | None, typer.Option(help="Four or more point pairs. By default it is automatic.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="A saved camera frame, in place of a live one.")] = None,
    cube: Annotated[str | None, typer.Option(help="The saved cube that goes with --image.")] = None,
    channel: InChannel = None,
    yes: Yes = False,
) -> None:
    """Find where the SPAD field lies on the camera.

    Example: flimfuse calibrate registration --points points.csv
    """
    from flimfuse.storage.readers import read_image

    if bool(image) != bool(cube):
        raise FlimfuseError("--image and --cube go together.")
    with _guide(config, 5, yes, channel) as guide:
        guide.registration(points, (read_image(image), guide.read_cube(cube)) if image and cube else None)


@calibrate.command()
def move(config: shared.RigFile = _RIG, yes: Yes = False) -> None:
    """Measure how the stage, and the shifter if there is one, move the picture.

    Example: flimfuse calibrate move
    """
    with _guide(config, 5, yes) as guide:
        guide.moves()
