"""``flimfuse daemon``, ``worker`` and ``keys``."""

import logging
import os
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.core.address import DEFAULT_ADDRESS

Parent = Annotated[int | None, typer.Option(hidden=True, help="End when this process does.")]
log = logging.getLogger(__name__)


def daemon(
    config: shared.RigFile = Path("rig.toml"),
    address: Annotated[str | None, typer.Option(help="Listen here instead of on daemon.address.")] = None,
    viewer: Annotated[bool, typer.Option(help="Open the viewer too.")] = True,
    parent: Parent = None,
) -> None:
    """Own the rig: record what clients ask for, and hand the frames to workers. Ctrl-C ends it cleanly.

    Example: flimfuse daemon --config rig.toml
    """
    import zmq

    from flimfuse.acquisition.daemon import Daemon
    from flimfuse.acquisition.readiness import assess
    from flimfuse.core.children import when_parent_ends
    from flimfuse.core.errors import FlimfuseError
    from flimfuse.core.settings import load_settings
    from flimfuse.core.sockets import listening
    from flimfuse.core.threads import tune_for_streaming
    from flimfuse.processing.pipeline import check_recipe
    from flimfuse.rig.children import BOUND, RIG_OPEN, VIEWER_AT
    from flimfuse.rig.children import viewer as viewer_of
    from flimfuse.rig.wiring import open_rig

    settings = load_settings(config)
    check_recipe(settings.processing)
    shared.log_to_terminal()
    shared.unwind_on_signals()
    if parent:
        when_parent_ends(parent, lambda: signal.raise_signal(signal.SIGINT))
    with listening(address or settings.daemon.address, settings.daemon.keys) as socket:
        bound = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        log.info("%s%s", BOUND, bound)
        with open_rig(settings) as rig, ExitStack() as stack:
            if viewer:
                page = stack.enter_context(
                    viewer_of(bound.replace("0.0.0.0", "127.0.0.1"), settings.daemon.keys)
                )
                try:
                    log.info("%s%s", VIEWER_AT, page.wait_for(VIEWER_AT))
                except FlimfuseError as error:
                    log.warning("There is no viewer: %s", error)
            tune_for_streaming()
            server = Daemon(rig, socket, check_recipe)
            shared.unwind_on_signals(lambda *_: server.shutting_down.set())
            if withheld := assess(rig.settings, rig.circumstances(), rig.built_in).withheld:
                log.warning("Runs will hold raw data only. %s", withheld)
            log.info("%s%s", RIG_OPEN, " It is simulated." if rig.simulated else "")
            server.serve()
            errors = [run.error for run in server.status().runs[-1:] if run.error]
    log.info("The shutter is closed.")
    if errors:
        raise FlimfuseError(errors[0])


def worker(
    connect: shared.Connect = DEFAULT_ADDRESS, keys: shared.Keys = None, parent: Parent = None
) -> None:
    """Fit and upsample a daemon's frames. Start as many as you like, at any time, on any machine.

    Example: flimfuse worker --connect tcp://127.0.0.1:5590
    """
    from flimfuse.core.children import give_way, when_parent_ends

    give_way()
    if parent:
        when_parent_ends(parent, lambda: os._exit(0))
    from flimfuse.processing.runtime.worker import run_worker

    shared.log_to_terminal()
    run_worker(connect, keys)


def keys(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    peers: Annotated[list[str], typer.Argument(help="A name for each other machine that may connect.")],
) -> None:
    """Make the keys that a daemon needs to listen beyond this machine.

    Example: flimfuse keys keys gpu-server office-pc
    """
    from flimfuse.core.sockets import make_keys

    make_keys(folder, peers)
    typer.echo(f"In the rig file, set daemon.keys to {folder / 'daemon'}")
    for name in peers:
        typer.echo(f"Copy {folder / name} to that machine, and give it as --keys there")
