"""The viewer as a process: on loopback, and behind the daemon for the CPU."""

import os
import re
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from flimfuse.core.children import give_way, when_parent_ends
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.threads import tune_for_streaming
from flimfuse.rig.children import VIEWER_AT
from flimfuse.viewer.routes import make_app
from flimfuse.viewer.source import Source


def serve(
    source: Source,
    port: int | None,
    say: Callable[[str], object],
    *,
    browser: bool = True,
    parent: int | None = None,
) -> None:
    """Serve the page until Ctrl-C, or until the process ``parent`` ends."""
    listener = _listener(port, source.driver.address if source.driver else "")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms
    config = uvicorn.Config(
        make_app(source, ends_with_daemon=bool(parent and source.driver)),
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    if parent:
        when_parent_ends(parent, lambda: setattr(server, "should_exit", True))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    say(VIEWER_AT + address)
    if browser and _has_display():  # before the priority falls, which a new browser would inherit
        opening = threading.Thread(target=webbrowser.open, args=[address], daemon=True)
        opening.start()
        opening.join(1.0)
    give_way()
    tune_for_streaming()
    with listener, suppress(KeyboardInterrupt):
        server.run([listener])


def _listener(port: int | None, daemon: str) -> socket.socket:
    """By default, the port after the daemon's, where an open page finds the viewer after a restart."""
    if port is None and (daemons := re.search(r":(\d+)$", daemon)):
        with suppress(OSError, OverflowError):  # another viewer has it
            return socket.create_server(("127.0.0.1", int(daemons[1]) + 1))
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise FlimfuseError(f"Cannot listen on port {port}: {reason}. Choose another.") from None


def _has_display() -> bool:
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
