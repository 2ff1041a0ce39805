"""The commands that talk to a daemon."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flimfuse.cli import shared
from flimfuse.core.address import DEFAULT_ADDRESS
from flimfuse.core.errors import FlimfuseError

if TYPE_CHECKING:
    from flimfuse.acquisition.client import Client
    from flimfuse.core.messages import RunStatus

_FIRST_FRAME_S = 2.0


def client_at(connect: str, keys: Path | None) -> "Client":
    from flimfuse.acquisition.client import Client

    return Client(connect, keys)


def _describe(run: "RunStatus") -> None:
    typer.echo(f"{run.path}: {run.state}; {shared.run_counts(run)}")
    _describe_size(run)
    if run.withheld:
        typer.echo(f"  Raw data only. {run.withheld}")
    elif run.backlog and run.state != "recording":
        typer.echo(
            f"  {run.backlog} frames wait for `flimfuse {'process' if run.state == 'closed' else 'worker'}`."
        )
    if run.error or run.problem:
        typer.echo(f"  {run.error or run.problem}")


def _describe_size(run: "RunStatus") -> None:
    from flimfuse.storage.run.space import duration_text, size_text

    if run.frame_mb and run.room_s is not None and not run.preview:
        size, room = size_text(run.frame_mb), duration_text(run.room_s)
        typer.echo(f"  A frame takes {size}. At this rate the disk lasts {room}.")


def _begun(client: "Client", run: "RunStatus") -> "RunStatus":
    """The run once it has a frame, if that comes soon."""
    deadline = time.monotonic() + _FIRST_FRAME_S
    while run.state == "recording" and not run.stored and time.monotonic() < deadline:
        time.sleep(0.05)
        run = next((latest for latest in client.status().runs if latest.path == run.path), run)
    return run


def _at_positions(sequence: dict, path: Path) -> dict:
    from flimfuse.storage.formats.position_lists import read_positions

    if sequence.get("stage_positions"):
        raise FlimfuseError("Give either --positions or a sequence with stage_positions, not both.")
    return sequence | {"stage_positions": read_positions(path)}


def _channel(text: str) -> dict:
    name, equals, exposure_ms = text.partition("=")
    return {"config": name} | ({"exposure": exposure_ms} if equals else {})


def acquire(
    frames: Annotated[
        int | None, typer.Option(help="How many, at each step. Without it or a sequence: until stopped.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", "--out", help="The run's name in the data folder.")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="Pairs a second.")] = None,
    exposure_ms: Annotated[float | None, typer.Option(help="Exposure of each pair.")] = None,
    summed: Annotated[int, typer.Option("--sum", help="Pairs to add up for each shot, for dim samples.")] = 1,
    double_scan: Annotated[
        bool, typer.Option("--double-scan", help="Two shots a frame, two pitches apart.")
    ] = False,
    shift: Annotated[
        list[str] | None, typer.Option(help="A shot at Y,X pitches. Repeat for each shot.")
    ] = None,
    sequence: Annotated[Path | None, typer.Option(help="A useq sequence, as YAML or JSON.")] = None,
    positions: Annotated[
        Path | None, typer.Option(help="A Micro-Manager position list, for the sequence's stage_positions.")
    ] = None,
    marked: Annotated[bool, typer.Option("--marked", help="Visit the marked positions.")] = False,
    channel: Annotated[
        list[str] | None, typer.Option(help="A channel, as NAME or NAME=EXPOSURE_MS. Repeat for each.")
    ] = None,
    camera_only: Annotated[
        list[str] | None, typer.Option(help="A channel of the plan that needs no lifetimes. Repeatable.")
    ] = None,
    autofocus: Annotated[
        str | None, typer.Option(help="hardware or software, at each time point and position.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="Upsampling: best, live or paper.")] = None,
    process: Annotated[bool, typer.Option(help="Make and store results now, or only record.")] = True,
    wait: Annotated[bool, typer.Option(help="Follow a run that has an end until it is done.")] = True,
    connect: shared.Connect = DEFAULT_ADDRESS,
    keys: shared.Keys = None,
) -> None:
    """Record a run. Ctrl-C stops it, and keeps what was recorded.

    Example: flimfuse acquire --frames 100 --name cells.ome.zarr
    """
    from flimfuse.storage.formats.position_lists import read_sequence_file

    client, steps = client_at(connect, keys), read_sequence_file(sequence) if sequence else None
    run = client.acquire(
        frames,
        name=name,
        fps=fps,
        exposure_ms=exposure_ms,
        sum=summed,
        double_scan=double_scan,
        shifts=[text.split(",") for text in shift or ()],
        sequence=_at_positions(steps or {}, positions) if positions else steps,
        marked=marked,
        channels=[_channel(text) for text in channel or ()],
        camera_only=camera_only or (),
        autofocus=autofocus,
        preset=preset,
        process=process,
    )
    if wait and run.planned:
        try:
            _describe_size(_begun(client, run))
            with shared.progress_bar() as progress:
                run = client.wait(run, watch=lambda latest: shared.run_progress(progress, latest))
                if run.state == "closed" and run.processed and Path(run.path).is_dir():  # on this machine
                    from flimfuse.storage.run.pyramids import add_pyramids

                    add_pyramids(run.path, progress)
        except KeyboardInterrupt:
            if any(r.path == run.path and r.state in ("recording", "paused") for r in client.status().runs):
                client.stop()
            _describe(client.wait(run, results=False))
            raise
    _describe(_begun(client, run))


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    connect: shared.Connect = DEFAULT_ADDRESS,
    keys: shared.Keys = None,
) -> None:
    """Show the daemon's workers, disk and latest runs.

    Example: flimfuse status --json
    """
    report = client_at(connect, keys).status()
    if as_json:
        typer.echo(report.model_dump_json(exclude={"kind"}))
        return
    typer.echo(
        f"{'Simulated rig' if report.simulated else 'Rig'}; workers: {report.workers}; "
        f"{report.free_gb:.1f} GB free"
    )
    for run in report.runs:
        _describe(run)


def stop(connect: shared.Connect = DEFAULT_ADDRESS, keys: shared.Keys = None) -> None:
    """End the recording. With none under way, let go of runs that wait for a worker.

    Example: flimfuse stop
    """
    client = client_at(connect, keys)
    recording = [run for run in client.status().runs if run.state in ("recording", "paused")]
    report = client.stop()
    for run in [client.wait(run, results=False) for run in recording] or report.runs[-1:]:
        _describe(run)


def pause(connect: shared.Connect = DEFAULT_ADDRESS, keys: shared.Keys = None) -> None:
    """Hold the recording, with the shutter closed.

    Example: flimfuse pause
    """
    _describe(client_at(connect, keys).pause().runs[-1])


def resume(connect: shared.Connect = DEFAULT_ADDRESS, keys: shared.Keys = None) -> None:
    """Go on with a paused recording.

    Example: flimfuse resume
    """
    _describe(client_at(connect, keys).resume().runs[-1])


def mark(
    text: Annotated[str, typer.Argument(help="What happened.")],
    connect: shared.Connect = DEFAULT_ADDRESS,
    keys: shared.Keys = None,
) -> None:
    """Note an event, with its time, in the run that is being recorded.

    Example: flimfuse mark "drug added"
    """
    _describe(client_at(connect, keys).mark(text).runs[-1])
