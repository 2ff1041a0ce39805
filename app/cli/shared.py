"""Options and output that several commands have in common."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flimfuse.cli.flags import Flags
from flimfuse.core.progress import Progress

if TYPE_CHECKING:
    from flimfuse.core.messages import RunStatus

Spad = Annotated[str, typer.Argument(help="Photon counts, or a lifetime map in ns.")]
NewRun = Annotated[Path, typer.Option(help="The run to write. Its picture goes beside it.")]
Described = Annotated[dict, Flags("options.files:SpadDescription")]
Geometry = Annotated[dict, Flags("options.files:PairGeometry")]
Fit = Annotated[dict, Flags("options.fit:FitOptions")]
Seed = Annotated[dict, Flags("recipe:Recipe", only=("seed",))]
Timing = Annotated[dict, Flags("options.files:FrameTiming")]
RigFile = Annotated[Path, typer.Option("--config", help="The rig file.")]
Connect = Annotated[str, typer.Option(envvar="FLIMFUSE_CONNECT", help="The daemon's address.")]
Keys = Annotated[
    Path | None, typer.Option(envvar="FLIMFUSE_KEYS", help="This machine's folder from `flimfuse keys`.")
]

_PLAIN_LINE_EVERY_S = 5.0


class _Notices(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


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
                typer.echo(f"{step}: {done:.0%}" if done else step, err=True)

        log, notice = (
            logging.getLogger("flimfuse.compiling"),
            _Notices(lambda text: report(text, bar.tasks[0].completed)),
        )
        log.setLevel(logging.INFO)
        log.addHandler(notice)
        try:
            yield report
        finally:
            log.removeHandler(notice)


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


def unwind_on_signals(handler: Callable[..., object] = signal.default_int_handler) -> None:
    """Treat every request to end like Ctrl-C, so that the shutter is closed on the way out."""
    from flimfuse.rig.console import interrupt_on_close

    interrupt_on_close()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)
