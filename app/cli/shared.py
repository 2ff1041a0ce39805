"""Options and output that several commands have in common."""

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flimfuse.core.progress import Progress

if TYPE_CHECKING:
    from flimfuse.core.messages import RunStatus

BinWidth = Annotated[
    float | None, typer.Option(help="Width of the cube's time bins, if its file does not say.")
]
Period = Annotated[
    float | None, typer.Option(help="Time between laser pulses (12.5 at 80 MHz), if the file does not say.")
]
Gate = Annotated[
    float | None, typer.Option(help="For a gated sensor, the gates' width. Their step is the bin width.")
]
Axes = Annotated[str | None, typer.Option(help="Order of the cube's axes, with h for the bins: yxh or hyx.")]
Irf = Annotated[
    str | None, typer.Option(help="Instrument response, as text or an array file. Estimated if absent.")
]
IrfBinWidth = Annotated[float | None, typer.Option(help="Width of the response's bins, if not the cube's.")]
Calibration = Annotated[
    Path | None, typer.Option(help="The SPAD array's calibration, from `flimfuse calibrate`.")
]
Method = Annotated[
    str | None, typer.Option(help="Lifetime fit: mle (default), biexp, global, phasor, com, lsq or tau-net.")
]
Donor = Annotated[
    float | None, typer.Option(help="The unquenched donor's lifetime, for the FRET efficiency.")
]
Maps = Annotated[
    list[str] | None, typer.Option("--map", help="Another map of the method to upsample. Repeatable.")
]
ExcludeBins = Annotated[
    list[str] | None, typer.Option(help="Bins to leave out of the fit, as FIRST-LAST. Repeatable.")
]
Preset = Annotated[str | None, typer.Option(help="Upsampling: best, live or paper.")]
Seed = Annotated[int | None, typer.Option(help="Seed of the upsampling's random choices.")]
RigFile = Annotated[Path, typer.Option("--config", help="The rig file.")]
Connect = Annotated[str, typer.Option(envvar="FLIMFUSE_CONNECT", help="The daemon's address.")]
Keys = Annotated[
    Path | None, typer.Option(envvar="FLIMFUSE_KEYS", help="This machine's folder from `flimfuse keys`.")
]
LOCAL_DAEMON = "tcp://127.0.0.1:5590"

_PLAIN_LINE_EVERY_S = 5.0


def bin_ranges(ranges: list[str] | None) -> list[tuple[str, str]] | None:
    """``FIRST-LAST`` or one bin, as the pairs that a recipe checks."""
    return [(text.split("-", 1)[0], text.split("-", 1)[-1]) for text in ranges] if ranges else None


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Progress on standard error: a bar on a terminal, and otherwise a line every few seconds."""
    from rich import progress
    from rich.console import Console

    console, printed = Console(stderr=True), time.monotonic()
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1.0)

        def report(step: str, done: float) -> None:
            nonlocal printed
            bar.update(task, description=step, completed=min(done, 0.999))
            if not console.is_terminal and time.monotonic() - printed > _PLAIN_LINE_EVERY_S:
                printed = time.monotonic()
                typer.echo(f"{step}: {done:.0%}", err=True)

        yield report


def run_progress(report: Progress, run: "RunStatus") -> None:
    done = (run.acquired + run.processed) / (2 * max(run.planned or run.acquired, 1))
    report(f"{run.state.capitalize()}: {run_counts(run)}", done)


def run_counts(run: "RunStatus") -> str:
    failed = f", {run.failed} failed" if run.failed else ""
    return f"{run.stored} stored, {run.dropped} dropped, {run.processed} processed{failed}"


def log_to_terminal() -> None:
    """Show what a long-lived process does, with the time."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log = logging.getLogger("flimfuse")
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def echo_quality(quality: dict[str, float]) -> None:
    """Say whether the guide helped."""
    ours, plain = quality.get("held_out_error", math.nan), quality.get("interpolation_error", math.nan)
    if math.isfinite(ours + plain):
        typer.echo(
            f"Held-out error: {ours:.3f} ns, "
            f"against {plain:.3f} ns for plain interpolation (both include noise)"
        )


def unwind_on_signals(handler: Callable[..., object] = signal.default_int_handler) -> None:
    """Treat every request to end like Ctrl-C, so that the shutter is closed on the way out."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)
