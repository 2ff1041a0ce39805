"""The viewer as a process: on loopback, and behind the daemon for the CPU."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress

import cv2
import uvicorn

from flimfuse.core.errors import FlimfuseError
from flimfuse.rig.children import VIEWER_AT, give_way, when_parent_ends
from flimfuse.viewer.routes import make_app
from flimfuse.viewer.source import Source


def serve(
    source: Source,
    port: int,
    say: Callable[[str], object],
    *,
    browser: bool = True,
    parent: int | None = None,
) -> None:
    """Serve the page until Ctrl-C, or until the process ``parent`` ends."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise FlimfuseError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms
    config = uvicorn.Config(
        make_app(source),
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
    cv2.setNumThreads(1)
    with listener, suppress(KeyboardInterrupt):
        server.run([listener])


def _has_display() -> bool:
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
