"""The command line. Commands import what they need when they run, so that ``--help`` is quick."""

import io
import sys

import typer

from flimfuse.cli import (
    bench,
    calibrate_rig,
    cells,
    control,
    demo,
    export,
    files,
    manage,
    microscope,
    one_detector,
    runs,
    service,
    setup,
    view,
)
from flimfuse.cli.flags import register
from flimfuse.core.errors import FlimfuseError, describe

app = typer.Typer(
    help="Widefield fluorescence lifetime imaging with a camera, a SPAD array and image-fusion upsampling.",
    epilog="Example: flimfuse demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    files.upsample,
    files.fit,
    files.evaluate,
    one_detector.enlarge,
    one_detector.train_sri_net,
    one_detector.sharpen,
    one_detector.sim,
    one_detector.fuse,
    setup.init,
    setup.doctor,
    service.daemon,
    service.worker,
    service.keys,
    control.acquire,
    control.status,
    control.pause,
    control.resume,
    control.mark,
    microscope.stage,
    microscope.channel,
    microscope.positions,
    control.stop,
    runs.process,
    runs.stitch,
    runs.verify,
    manage.runs,
    manage.copy,
    manage.tidy,
    manage.pack,
    view.view,
    cells.cells,
    export.export,
    bench.bench,
):
    register(app, command)
app.add_typer(calibrate_rig.calibrate, name="calibrate")


def main() -> None:
    """Run a command. A refusal is one line on standard error, and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows's code page for files and pipes has no τ
    try:
        app(prog_name="flimfuse")
    except (FlimfuseError, MemoryError, OSError) as error:
        typer.echo(f"Error: {describe(error)}", err=True)
        sys.exit(1)
