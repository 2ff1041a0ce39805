"""``flimfuse calibrate spad`` and ``flimfuse calibrate camera``: sensor calibration from files."""

import json
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.cli.flags import Flags, register
from flimfuse.core.errors import FlimfuseError

calibrate = typer.Typer(rich_markup_mode=None)

Out = Annotated[
    Path, typer.Option(help="The calibration to write, such as NAME.npz. Its picture goes beside it.")
]
Condition = Annotated[
    list[str] | None,
    typer.Option(help="A setting that a rig must share to use it, as spad.sync_delay_ns=2.5. Repeatable."),
]


def spad(
    reference: Annotated[str, typer.Argument(help="A cube of a uniform dye, or of the laser pulse.")],
    out: Out,
    timing: Annotated[dict, Flags("options.files:CubeTiming", without=("gate_ns",))],
    dark: Annotated[str | None, typer.Option(help="A cube taken with the light blocked.")] = None,
    kind: Annotated[str, typer.Option(help="What the reference shows: dye or irf.")] = "dye",
    lifetime_ns: Annotated[float | None, typer.Option(help="The dye's lifetime, if it is known.")] = None,
    condition: Condition = None,
) -> None:
    """Measure a SPAD array's dead and hot pixels, dark counts, clocks, bin widths and response.

    Example: flimfuse calibrate spad dye.h5 --dark dark.h5 --period-ns 12.5 --out timing.npz
    """
    from flimfuse.plotting.calibration import spad_figure
    from flimfuse.plotting.figures import save_figure
    from flimfuse.processing.calibration import calibrate_spad
    from flimfuse.processing.calibration.report import spad_summary
    from flimfuse.storage.readers import read_cube

    picture, conditions = _picture_beside(out), _conditions(condition)
    lit = read_cube(reference, **timing)
    unlit = read_cube(dark, **timing) if dark else None
    with shared.progress_bar() as progress:
        found = calibrate_spad(
            lit, unlit, kind=kind, lifetime_ns=lifetime_ns, conditions=conditions, progress=progress
        )
    save_figure(spad_figure(found), picture)
    found.save(out)
    typer.echo(f"Wrote {out} and {picture}\n{spad_summary(found)}")


def camera(
    dark: Annotated[str, typer.Argument(help="A stack of frames taken with the light blocked.")],
    lit: Annotated[str, typer.Argument(help="A stack of frames of still, even light, short of saturation.")],
    out: Out,
    condition: Condition = None,
) -> None:
    """Measure each camera pixel's offset, gain and read noise.

    Example: flimfuse calibrate camera dark.tif lit.tif --out camera.npz
    """
    from flimfuse.plotting.calibration import camera_figure
    from flimfuse.plotting.figures import save_figure
    from flimfuse.processing.calibration import calibrate_camera
    from flimfuse.processing.calibration.report import camera_summary
    from flimfuse.storage.readers import read_frames

    picture, conditions = _picture_beside(out), _conditions(condition)
    found = calibrate_camera(read_frames(dark), read_frames(lit), conditions=conditions)
    save_figure(camera_figure(found), picture)
    found.save(out)
    typer.echo(f"Wrote {out} and {picture}\n{camera_summary(found)}")


register(calibrate, spad)
register(calibrate, camera)


def _picture_beside(out: Path) -> Path:
    """The picture's path, once both are known to be free."""
    from flimfuse.storage.disk import refuse_existing

    refuse_existing(out)
    picture = out.with_name(out.name.removesuffix(".npz") + ".png")
    refuse_existing(picture)
    return picture


def _conditions(pairs: list[str] | None) -> dict[str, str | int | float | bool]:
    """``NAME=VALUE`` pairs, whose values are numbers, true or false where they read as such."""
    conditions = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise FlimfuseError(f"--condition takes NAME=VALUE, not {pair!r}.")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        conditions[name] = value if isinstance(value, str | int | float) else text
    return conditions
